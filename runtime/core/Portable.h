#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

/// On a function that a GPU runs too.
#ifdef __CUDACC__
#define NNCC_PORTABLE __host__ __device__
#else
#define NNCC_PORTABLE
#endif

/// Conversions and rounding of single numbers. NVRTC compiles this file too, with only the part of
/// the standard library that backends/cuda/specialize/device/Std.h has.
namespace nncc {

/// One byte, true unless zero. Unlike `bool`, it may hold whatever a caller's buffer holds.
enum class Boolean : uint8_t {};

/// The upper half of a float's bits.
enum class Bfloat : uint16_t {};

/// IEEE's binary16.
enum class Half : uint16_t {};

/// The nearest one, or the even one of two.
NNCC_PORTABLE inline Half toHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value), size = bits & 0x7FFFFFFF;
  // Floats next to 0.5 lie as far apart as the denormal halves do.
  const uint32_t denormal = std::bit_cast<uint32_t>(std::abs(value) + 0.5f) - 0x3F000000,
                 normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  const uint32_t rounded = std::isnan(value)            ? 0x7E00
                           : std::abs(value) >= 65520   ? 0x7C00
                           : std::abs(value) < 0x1p-14f ? denormal
                                                        : normal;
  return static_cast<Half>((bits >> 16 & 0x8000) | rounded);
}

NNCC_PORTABLE inline float fromHalf(Half value) {
  const auto bits = static_cast<uint32_t>(value), size = bits & 0x7FFF;
  const uint32_t wide = size < 0x400 ? std::bit_cast<uint32_t>(size * 0x1p-24f)
                                     : (size << 13) + (size < 0x7C00 ? 112 << 23 : 224 << 23);
  return std::bit_cast<float>((bits & 0x8000) << 16 | wide);
}

/// The nearest one, or the even one of two.
NNCC_PORTABLE inline Bfloat toBfloat(float value) {
  uint16_t rounded = 0x7FFF;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
#else
  const auto bits = std::bit_cast<uint32_t>(value);
  if (!std::isnan(value))
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
  return static_cast<Bfloat>(rounded);
}

/// Converts as C does where C defines it. Floats beyond an integer's range saturate; NaN gives 0.
template <typename To, typename From>
NNCC_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<From, Bfloat>) {
    return convert<To>(std::bit_cast<float>(static_cast<uint32_t>(value) << 16));
  } else if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(fromHalf(value));
  } else if constexpr (std::is_same_v<To, Half>) {
    return toHalf(convert<float>(value));
  } else if constexpr (std::is_same_v<To, Bfloat>) {
    return toBfloat(convert<float>(value));
  } else if constexpr (std::is_same_v<From, Boolean> || std::is_same_v<To, Boolean>) {
    return static_cast<To>(value != From{});
  } else if constexpr (std::is_floating_point_v<From> && !std::is_floating_point_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max()))
      return Limits::max();
    return std::isnan(value) ? 0 : static_cast<To>(std::max<From>(value, Limits::min()));
  } else {
    return static_cast<To>(value);
  }
}

/// Turns a remainder with the dividend's sign into one with the divisor's.
template <typename T>
NNCC_PORTABLE constexpr T flooredRemainder(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

/// The nearest float with `digits` significant bits, whose exponent is at least `lowestExponent`.
/// Ties go to the even one, and what passes `largest` becomes infinite.
NNCC_PORTABLE inline float roundToNarrowFloat(float value, int digits, int lowestExponent,
                                              float largest) {
  if (value == 0 || !std::isfinite(value))
    return value;
  int lastDigit = std::max(ilogbf(value), lowestExponent) - (digits - 1);
  float rounded = ldexpf(nearbyintf(ldexpf(value, -lastDigit)), lastDigit);
  return std::abs(rounded) > largest ? copysignf(INFINITY, value) : rounded;
}

} // namespace nncc
