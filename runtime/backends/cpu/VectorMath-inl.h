// Vector forms of the transcendental functions, right for every input. Highway includes this file
// once for each instruction set.

#if defined(NNCC_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NNCC_VECTOR_MATH_INL_H
#undef NNCC_VECTOR_MATH_INL_H
#else
#define NNCC_VECTOR_MATH_INL_H
#endif

#include <cmath>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::Vec<hn::ScalableTag<float>>;
inline constexpr hn::ScalableTag<float> d;

HWY_INLINE Floats splat(float value) { return hn::Set(d, value); }

/// `= {}` would not do: on Arm, a vector has a constructor that leaves it as it is.
template <size_t count>
HWY_INLINE void clear(Floats (&vectors)[count]) {
#pragma GCC unroll 32
  for (Floats &vector : vectors)
    vector = hn::Zero(d);
}

// These three give `x` where it is NaN, which the machine's own minimum and maximum do not.
HWY_INLINE Floats atLeast(Floats x, Floats low) { return hn::IfThenElse(x < low, low, x); }
HWY_INLINE Floats atMost(Floats x, Floats high) { return hn::IfThenElse(x > high, high, x); }
HWY_INLINE Floats unitClip(Floats x) { return atMost(atLeast(x, splat(0)), splat(1)); }

HWY_INLINE Floats minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::IsNaN(b), b, atMost(a, b));
}
HWY_INLINE Floats maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::IsNaN(b), b, atLeast(a, b));
}

/// NaN stays. Where there is one, x86's minimum and maximum give their second operand, and those
/// that Highway picks on Arm give the other.
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) {
#if HWY_ARCH_X86
  return hn::Min(high, hn::Max(low, x));
#else
  return Floats(vminq_f32(high.raw, vmaxq_f32(low.raw, x.raw)));
#endif
}

/// Coefficients run from the highest power down.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float leading, Rest... rest) {
  Floats sum = splat(leading);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// In half the work of Highway's, since it gives 0 for what would be denormal, or nearly so.
HWY_INLINE Floats exponential(Floats x) {
  x = clamp(x, splat(-87.5f), splat(89));
  // Adding this leaves a whole number in the lowest bits: the exponent of half the power of two,
  // which cannot overflow.
  const Floats rounder = splat(0x1.8p23f + 126);
  const Floats rounded = hn::MulAdd(x, splat(1.44269504f), rounder), twos = rounded - rounder;
  const Floats rest =
      hn::NegMulAdd(twos, splat(-2.12194440e-4f), hn::NegMulAdd(twos, splat(0.693359375f), x));
  const auto exponent =
      hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), rounded));
  // A fit to twice exp(rest).
  return hn::BitCast(d, exponent) * polynomial(rest, 0.00276288625f, 0.0167375942f, 0.0833367917f,
                                               0.333330399f, 0.999999868f, 2.0f, 2.0f);
}

HWY_INLINE Floats logarithm(Floats x) {
  Floats special = hn::IfThenElse(x == splat(0), splat(-INFINITY), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > splat(0), hn::IsFinite(x)), hn::Log(d, x), special);
}

/// Computed in double precision, so that a power that a float can hold comes out exactly.
HWY_INLINE Floats power(Floats x, Floats y) {
  constexpr hn::Repartition<double, decltype(d)> wide;
  constexpr hn::Half<decltype(d)> half;
  auto raise = [&](auto base, auto exponent) HWY_ATTR {
    auto limit = hn::Set(wide, 200), product = exponent * hn::Log(wide, base);
    return hn::DemoteTo(half, hn::Exp(wide, hn::Clamp(product, hn::Neg(limit), limit)));
  };
  Floats base = hn::Abs(x), infinity = splat(INFINITY);
  Floats size = hn::Combine(d, raise(hn::PromoteUpperTo(wide, base), hn::PromoteUpperTo(wide, y)),
                            raise(hn::PromoteLowerTo(wide, base), hn::PromoteLowerTo(wide, y)));
  Floats extreme = hn::IfThenZeroElse(hn::Xor(base > splat(1), y > splat(0)), infinity);
  size = hn::IfThenElse(hn::Or(base == splat(0), base == infinity), extreme, size);
  size = hn::IfThenElse(base == splat(1), base, size);

  auto isWhole = hn::Floor(y) == y;
  auto isOdd = hn::And(isWhole, hn::Floor(y * splat(0.5f)) != y * splat(0.5f));
  auto isUndefined =
      hn::Or(hn::IsEitherNaN(x, y), hn::AndNot(isWhole, hn::And(x < splat(0), base < infinity)));
  Floats result = hn::IfThenElse(isOdd, hn::CopySign(size, x), size);
  return hn::IfThenElse(hn::Or(x == splat(1), y == splat(0)), splat(1),
                        hn::IfThenElse(isUndefined, splat(NAN), result));
}

HWY_INLINE Floats sigmoid(Floats x) { return splat(1) / (splat(1) + exponential(hn::Neg(x))); }

HWY_INLINE Floats hyperbolicTangent(Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, hn::Min(hn::Max(x, splat(-20)), splat(20))));
}

/// `fast(x)`, unless some angle is too large for Highway to reduce.
HWY_INLINE Floats ofAngle(Floats x, auto fast, float (*exact)(float)) {
  const auto isModest = hn::Abs(x) < splat(30000);
  if (HWY_LIKELY(hn::AllTrue(d, isModest)))
    return fast(x);
  HWY_ALIGN float angles[hn::MaxLanes(d)], values[hn::MaxLanes(d)];
  hn::Store(x, d, angles);
  for (size_t lane = 0; lane < hn::MaxLanes(d); ++lane)
    values[lane] = exact(angles[lane]);
  // A value must not depend on its neighbours.
  return hn::IfThenElse(isModest, fast(x), hn::Load(d, values));
}
HWY_INLINE Floats sine(Floats x) {
  return ofAngle(x, [](Floats angle) HWY_ATTR { return hn::Sin(d, angle); }, ::sinf);
}
HWY_INLINE Floats cosine(Floats x) {
  return ofAngle(x, [](Floats angle) HWY_ATTR { return hn::Cos(d, angle); }, ::cosf);
}

HWY_INLINE Floats arcTangent(Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), x,
                        hn::Atan(d, hn::Min(hn::Max(x, splat(-1e30f)), splat(1e30f))));
}

/// Rounds to `digits` significant bits, with ties to the even one.
template <int digits>
HWY_INLINE Floats shortened(Floats x) {
  constexpr hn::RebindToUnsigned<decltype(d)> words;
  constexpr int dropped = 24 - digits;
  auto bits = hn::BitCast(words, x);
  auto isOdd = hn::ShiftRight<dropped>(bits) & hn::Set(words, 1);
  auto kept = hn::ShiftRight<dropped>(bits + isOdd + hn::Set(words, (1 << (dropped - 1)) - 1));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::BitCast(d, hn::ShiftLeft<dropped>(kept)));
}

HWY_INLINE Floats roundToHalf(Floats x) {
  Floats size = hn::Abs(x);
  // Floats next to 0.5 lie as far apart as the denormal halves do.
  Floats denormal = (size + splat(0.5f)) - splat(0.5f);
  Floats rounded = hn::IfThenElse(size < splat(0x1p-14f), denormal, shortened<11>(size));
  return hn::CopySign(hn::IfThenElse(rounded > splat(65504), splat(INFINITY), rounded), x);
}

/// Abramowitz and Stegun's formula 7.1.26, whose absolute error is below 1.5e-7.
HWY_INLINE Floats coarseErf(Floats x) {
  Floats t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911f), splat(1));
  Floats tail =
      t * polynomial(t, 1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f);
  return hn::CopySign(hn::NegMulAdd(tail, exponential(hn::Neg(x * x)), splat(1)), x);
}

/// Near zero the Taylor series keeps the relative error small too.
HWY_INLINE Floats errorFunction(Floats x) {
  Floats series = x * splat(1.128379167f) *
                  polynomial(x * x, -1.0f / 1320, 1.0f / 216, -1.0f / 42, 0.1f, -1.0f / 3, 1.0f);
  return hn::IfThenElse(hn::Abs(x) < splat(0.5f), series, coarseErf(x));
}

} // namespace nncc::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
