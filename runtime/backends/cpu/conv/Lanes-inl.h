// What the convolutions' vector loops share. Highway includes this file once for each instruction
// set.

#if defined(NNCC_CONV_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNCC_CONV_LANES_INL_H
#undef NNCC_CONV_LANES_INL_H
#else
#define NNCC_CONV_LANES_INL_H
#endif

#include "runtime/backends/cpu/VectorMath-inl.h"

/// An array of vectors stays in registers only if every loop over it is unrolled.
#define UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using simd::HWY_NAMESPACE::clamp, simd::HWY_NAMESPACE::clear, simd::HWY_NAMESPACE::d,
    simd::HWY_NAMESPACE::Floats, simd::HWY_NAMESPACE::splat;

inline constexpr int lanes = hn::MaxLanes(d);
/// A tile's sums take three quarters of the registers.
inline constexpr int mostSums = HWY_ARCH_ARM || HWY_TARGET <= HWY_AVX3 ? 24 : 12,
                     mostVectors = mostSums / 6;

// These touch `count` floats, or a whole vector if that is fewer. Before AVX-512, masks are slow.
HWY_INLINE Floats loadUpTo(const float *from, int64_t count) {
  return HWY_LIKELY(count >= lanes) ? hn::LoadU(d, from) : hn::LoadN(d, from, count);
}
HWY_INLINE void storeUpTo(Floats value, float *to, int64_t count) {
  HWY_LIKELY(count >= lanes) ? hn::StoreU(value, d, to) : hn::StoreN(value, d, to, count);
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
