// Six ways to sum products of bytes. All are exact, so they give the same bits.

#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/backends/cpu/conv/Product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/ByteProduct.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/AmxProduct-inl.h"
#include "runtime/backends/cpu/conv/Product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

constexpr hn::ScalableTag<int16_t> halves;
using Halves = hn::Vec<decltype(halves)>;

HWY_INLINE Integers addPairs(Halves a, Halves b, Integers sums) {
  Integers term = hn::WidenMulPairwiseAdd(integers, a, b);
#if HWY_TARGET <= HWY_AVX2
  // GCC would leave every addition until after the last product, and spill the sums.
  asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(term.raw));
  return sums;
#else
  return sums + term;
#endif
}

/// For any weights: the even and the odd bytes are widened to 16 bits.
struct WidenedTerms : PlainTerms {
  using Word = int32_t;
  struct Factor {
    Halves even, odd;
  };
  static constexpr int sumRegisters = mostSums - 4;

  static HWY_INLINE Factor asInput(auto load) {
    const Integers words = load(0);
    auto bits = hn::BitCast(hn::RebindToUnsigned<decltype(halves)>(), words);
    return {hn::BitCast(halves, words) & hn::Set(halves, 0xFF),
            hn::BitCast(halves, hn::ShiftRight<8>(bits))};
  }
  static HWY_INLINE Factor asWeight(auto load) {
    Halves bits = hn::BitCast(halves, load(0));
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(bits)), hn::ShiftRight<8>(bits)};
  }
  static HWY_INLINE Integers multiplyAdd(Factor inputs, Factor weights, Integers sums) {
    return addPairs(inputs.odd, weights.odd, addPairs(inputs.even, weights.even, sums));
  }
};

#if HWY_TARGET <= HWY_AVX2
HWY_INLINE Halves multiplyPairs(Integers inputs, Integers weights) {
  return hn::SatWidenMulPairwiseAdd(halves, hn::BitCast(hn::ScalableTag<uint8_t>(), inputs),
                                    hn::BitCast(hn::ScalableTag<int8_t>(), weights));
}

/// Pairs of products are added in 16 bits, which only narrow weights cannot saturate.
struct PairedTerms : PlainTerms {
  using Word = int32_t;
  static constexpr int sumRegisters = HWY_TARGET == HWY_AVX2 ? mostSums - 2 : mostSums;

  static HWY_INLINE Integers multiplyAdd(Integers inputs, Integers weights, Integers sums) {
    return addPairs(multiplyPairs(inputs, weights), hn::Set(halves, 1), sums);
  }
};

/// The pairs of two words are added too, which saves a quarter of the multiplying instructions.
struct FourfoldTerms : PlainTerms {
  using Word = int32_t;
  struct Factor {
    Integers first, second;
  };
  static constexpr int sumRegisters = HWY_TARGET == HWY_AVX2 ? 8 : 16, wordsEachStep = 2;

  static HWY_INLINE Factor asInput(auto load) { return {load(0), load(1)}; }
  static HWY_INLINE Factor asWeight(auto load) { return asInput(load); }
  static HWY_INLINE Integers multiplyAdd(Factor inputs, Factor weights, Integers sums) {
    Halves fours =
        multiplyPairs(inputs.first, weights.first) + multiplyPairs(inputs.second, weights.second);
    return addPairs(fours, hn::Set(halves, 1), sums);
  }
};

struct VnniTerms : PlainTerms {
  using Word = int32_t;
  static HWY_INLINE Integers multiplyAdd(Integers inputs, Integers weights, Integers sums) {
    return HWY_NAMESPACE::multiplyAdd(inputs, weights, sums);
  }
};
#endif

#if HWY_ARCH_ARM
/// `sdot` takes signed bytes on both sides, so the inputs are moved down by 128.
struct DotTerms : PlainTerms {
  using Word = int32_t;
  static constexpr bool movesInputs = true;

  static HWY_INLINE Integers asInput(auto load) {
    return load(0) ^ hn::BitCast(integers, hn::Set(hn::ScalableTag<uint8_t>(), 0x80));
  }
  /// The intrinsic would let the compiler use the rest of Armv8.2 too.
  static HWY_INLINE Integers multiplyAdd(Integers inputs, Integers weights, Integers sums) {
    asm(".arch_extension dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(inputs.raw), "w"(weights.raw));
    return sums;
  }
};
#endif

void multiplyBytes(const Product &product) {
#if HWY_ARCH_ARM
  if (hasDotProducts())
    return Multiplier<DotTerms>::run(product);
#endif
#if HWY_TARGET <= HWY_AVX3
  if (AmxMultiplier<int32_t>::tryToRun(product))
    return;
#endif
#if HWY_TARGET <= HWY_AVX2
  if (hasVnni(targetIsa()))
    return Multiplier<VnniTerms>::run(product);
  if (product.narrowTerms == 4)
    return Multiplier<FourfoldTerms>::run(product);
  if (product.narrowTerms == 2)
    return Multiplier<PairedTerms>::run(product);
#endif
  Multiplier<WidenedTerms>::run(product);
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void multiplyBytes(const Product &product) { DISPATCH(multiplyBytes, product); }

} // namespace nncc::cpu::conv
#endif
