// Products of bfloat16 with float sums. Without AVX512-BF16 they give nearly the same, more slowly.

#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/backends/cpu/conv/Product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/BfloatProduct.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"
#include "runtime/backends/cpu/conv/AmxProduct-inl.h"
#include "runtime/backends/cpu/conv/Product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

constexpr hn::RebindToUnsigned<decltype(d)> wordBits;
constexpr hn::Repartition<uint16_t, decltype(d)> halfBits;
using Pairs = hn::Vec<decltype(halfBits)>;

struct SplitTerms : PlainTerms {
  using Word = float;
  struct Factor {
    Floats even, odd;
  };
  static constexpr int sumRegisters = mostSums - 4;

  static HWY_INLINE Factor asInput(auto load) {
    const auto bits = hn::BitCast(wordBits, load(0));
    return {hn::BitCast(d, hn::ShiftLeft<16>(bits)),
            hn::BitCast(d, bits & hn::Set(wordBits, 0xFFFF0000))};
  }
  static HWY_INLINE Factor asWeight(auto load) { return asInput(load); }
  static HWY_INLINE Floats multiplyAdd(Factor inputs, Factor weights, Floats sums) {
    return hn::MulAdd(inputs.even, weights.even, hn::MulAdd(inputs.odd, weights.odd, sums));
  }

  /// The first vector's elements, and then the second's.
  static HWY_INLINE Pairs inOrder(Floats first, Floats second) {
    return hn::ConcatOdd(halfBits, rounded(second), rounded(first));
  }
  static HWY_INLINE Pairs inTurns(Floats first, Floats second) {
    return hn::InterleaveOdd(halfBits, rounded(first), rounded(second));
  }

private:
  static HWY_INLINE Pairs rounded(Floats x) {
    return hn::BitCast(halfBits, simd::HWY_NAMESPACE::shortened<8>(x));
  }
};

#if HWY_TARGET <= HWY_AVX3
/// Highway's targets do not tell these instructions apart.
struct NativeTerms : PlainTerms {
  using Word = float;

  static HWY_INLINE Floats multiplyAdd(Floats inputs, Floats weights, Floats sums) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
    return sums;
  }

  static HWY_INLINE Pairs inOrder(Floats first, Floats second) {
    Pairs both;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(first.raw), "v"(second.raw));
    return both;
  }
  static HWY_INLINE Pairs inTurns(Floats first, Floats second) {
    const Pairs lane = hn::Iota(halfBits, 0),
                source = hn::ShiftRight<1>(lane) | hn::ShiftLeft<4>(lane & hn::Set(halfBits, 1));
    return hn::TableLookupLanes(inOrder(first, second), hn::IndicesFromVec(halfBits, source));
  }
};
#endif

/// Calls `visitor` with the best terms that the machine has.
HWY_INLINE void visitTerms(auto visitor) {
#if HWY_TARGET <= HWY_AVX3
  if (hasBfloatProducts(targetIsa()))
    return visitor(NativeTerms());
#endif
  visitor(SplitTerms());
}

void multiplyBfloats(const Product &product) {
#if HWY_TARGET <= HWY_AVX3
  if (AmxMultiplier<float>::tryToRun(product))
    return;
#endif
  visitTerms([&]<typename Terms>(Terms) HWY_ATTR { Multiplier<Terms>::run(product); });
}

HWY_FLATTEN void narrowRow(std::byte *out, const float *in, int64_t count) {
  visitTerms([=]<typename Terms>(Terms) HWY_ATTR {
    auto *narrow = reinterpret_cast<uint16_t *>(out);
    int64_t i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes)
      hn::StoreU(Terms::inOrder(hn::LoadU(d, in + i), hn::LoadU(d, in + i + lanes)), halfBits,
                 narrow + i);
    if (const int64_t left = count - i; left > 0)
      hn::StoreN(Terms::inOrder(loadUpTo(in + i, left),
                                left > lanes ? loadUpTo(in + i + lanes, left - lanes) : splat(0)),
                 halfBits, narrow + i, left);
  });
}

HWY_FLATTEN void pairRows(std::byte *out, const float *in, int64_t step, int64_t rows,
                          int64_t width) {
  visitTerms([=]<typename Terms>(Terms) HWY_ATTR {
    for (int64_t row = 0; row < rows; row += 2)
      for (int64_t i = 0; i < width; i += lanes) {
        const float *first = in + row * step + i;
        const Pairs pairs =
            Terms::inTurns(loadUpTo(first, width - i),
                           row + 1 < rows ? loadUpTo(first + step, width - i) : splat(0));
        storeUpTo(hn::BitCast(d, pairs), reinterpret_cast<float *>(out) + row / 2 * width + i,
                  width - i);
      }
  });
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void multiplyBfloats(const Product &product) { DISPATCH(multiplyBfloats, product); }

void narrowRow(std::byte *out, const float *in, int64_t count) {
  DISPATCH(narrowRow, out, in, count);
}

void pairRows(std::byte *out, const float *in, int64_t step, int64_t rows, int64_t width) {
  DISPATCH(pairRows, out, in, step, rows, width);
}

} // namespace nncc::cpu::conv
#endif
