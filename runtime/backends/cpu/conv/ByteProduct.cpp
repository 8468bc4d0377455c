#define NNCC_WANTS_VNNI
#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/backends/cpu/conv/Product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/ByteProduct.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

constexpr bool hasVnni = HWY_TARGET == HWY_AVX3_DL;

struct ByteArithmetic {
  using Word = int32_t;
  /// Without VNNI, each product passes through two more registers.
  static constexpr int mostSums = conv::HWY_NAMESPACE::mostSums - (lanes < 16 ? 2 : 0);

  static HWY_INLINE Integers multiplyAdd(Integers inputs, Integers weights, Integers sums) {
#if HWY_TARGET == HWY_AVX3_DL
    // Around the intrinsic, GCC copies each sum to another register and back.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
    return sums;
#else
    constexpr hn::ScalableTag<int16_t> pairs;
    auto products =
        hn::SatWidenMulPairwiseAdd(pairs, hn::BitCast(hn::ScalableTag<uint8_t>(), inputs),
                                   hn::BitCast(hn::ScalableTag<int8_t>(), weights));
    return sums + hn::WidenMulPairwiseAdd(integers, products, hn::Set(pairs, 1));
#endif
  }
};

void multiplyBytes(const Product &product) { Multiplier<ByteArithmetic>::run(product); }
bool addsBytesExactly() { return hasVnni; }

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void multiplyBytes(const Product &product) { DISPATCH(multiplyBytes, product); }
bool addsBytesExactly() { DISPATCH(addsBytesExactly); }

} // namespace nncc::cpu::conv
#endif
