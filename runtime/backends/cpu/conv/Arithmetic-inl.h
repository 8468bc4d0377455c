// The arithmetic of layers on vectors, in float and int8. Highway includes this file once for each
// instruction set.

#if defined(NNCC_CONV_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNCC_CONV_ARITHMETIC_INL_H
#undef NNCC_CONV_ARITHMETIC_INL_H
#else
#define NNCC_CONV_ARITHMETIC_INL_H
#endif

#include "runtime/backends/cpu/conv/Finish.h"
#include "runtime/backends/cpu/conv/Lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<decltype(d)> integers;
using Integers = hn::Vec<decltype(integers)>;

#if HWY_TARGET <= HWY_AVX2
/// Adds to each sum the products of four unsigned bytes with four signed ones. It needs VNNI, which
/// Highway's targets do not tell apart. Around the intrinsic, GCC would also copy each sum twice.
HWY_INLINE Integers multiplyAdd(Integers inputs, Integers weights, Integers sums) {
#if HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(inputs.raw), "x"(weights.raw));
#else
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
#endif
  return sums;
}
#endif
HWY_INLINE Floats multiplyAdd(Floats inputs, Floats weights, Floats sums) {
  return hn::MulAdd(inputs, weights, sums);
}

HWY_INLINE Floats toFloats(Integers sums) { return hn::ConvertTo(d, sums); }
HWY_INLINE Floats toFloats(Floats sums) { return sums; }

template <typename Byte>
HWY_INLINE Integers widenUpTo(const Byte *from, int64_t count) {
  constexpr hn::Rebind<Byte, decltype(d)> bytes;
  return hn::PromoteTo(integers, HWY_LIKELY(count >= lanes) ? hn::LoadU(bytes, from)
                                                            : hn::LoadN(bytes, from, count));
}

template <typename Byte>
HWY_INLINE Floats loadUpTo(const Byte *from, int64_t count) {
  return hn::ConvertTo(d, widenUpTo(from, count));
}

/// The values must lie in the range of a byte.
HWY_INLINE void storeUpTo(Floats value, uint8_t *to, int64_t count) {
  // Adding 2^23 rounds, and leaves the integer in the lowest bits.
  constexpr hn::Rebind<uint8_t, decltype(d)> bytes;
  auto narrow = hn::TruncateTo(
      bytes, hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), value + splat(0x1p23)));
  HWY_LIKELY(count >= lanes) ? hn::StoreU(narrow, bytes, to) : hn::StoreN(narrow, bytes, to, count);
}

// A filter's own factor and term, with the output's scale and zero point folded in.
HWY_INLINE Floats multipliersOf(const Finish &finish, int64_t filter, int64_t count) {
  return splat(finish.scale) *
         (finish.multipliers ? loadUpTo(finish.multipliers + filter, count) : splat(1));
}
HWY_INLINE Floats shiftsOf(const Finish &finish, int64_t filter, int64_t count) {
  return finish.shifts ? hn::MulAdd(loadUpTo(finish.shifts + filter, count), splat(finish.scale),
                                    splat(finish.zero))
                       : hn::Zero(d);
}

/// Does the rest, for values that are multiplied and shifted. `forEach(visitor)` must call
/// `visitor(value, place, count)` on each, so that every choice is made once for all of them.
template <bool isInteger>
HWY_INLINE void complete(const Finish &finish, auto forEach) {
  auto add = [&](const auto *residual) HWY_ATTR {
    forEach([&](Floats &value, int64_t place, int64_t count) HWY_ATTR {
      Floats term = loadUpTo(residual + place, count);
      value = isInteger ? hn::MulAdd(term, splat(finish.residualScale), value) : value + term;
    });
  };
  auto store = [&](auto *output) HWY_ATTR {
    forEach([&](Floats &value, int64_t place, int64_t count)
                HWY_ATTR { storeUpTo(value, output + place, count); });
  };
  if (isInteger && finish.addsBytes)
    add(static_cast<const uint8_t *>(finish.residual));
  else if (finish.residual)
    add(static_cast<const float *>(finish.residual));
  if (isInteger || finish.low != -INFINITY || finish.high != INFINITY)
    forEach([&](Floats &value, int64_t, int64_t)
                HWY_ATTR { value = clamp(value, splat(finish.low), splat(finish.high)); });
  if (isInteger && finish.writesBytes)
    store(static_cast<uint8_t *>(finish.output));
  else
    store(static_cast<float *>(finish.output));
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
