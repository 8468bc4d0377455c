#pragma once

// NVRTC has no standard library. This is the part of one that the kernels and the headers that they
// share with the host use, and it answers to the name of each standard header.

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;

#define INFINITY std::bit_cast<float>(0x7F800000)
#define NAN std::bit_cast<float>(0x7FC00000)

namespace std {

template <typename A, typename B>
inline constexpr bool is_same_v = false;
template <typename A>
inline constexpr bool is_same_v<A, A> = true;
template <typename T>
inline constexpr bool is_floating_point_v = is_same_v<T, float>;

/// Of an integer.
template <typename T>
struct numeric_limits {
  static constexpr bool isSigned = T(-1) < T(0);
  static constexpr T max() { return T(~0ULL >> (64 - 8 * sizeof(T) + isSigned)); }
  static constexpr T min() { return isSigned ? -max() - 1 : 0; }
};

template <typename To, typename From>
To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <typename T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

inline float abs(float a) { return fabsf(a); }
inline bool isnan(float a) { return a != a; }
inline bool isfinite(float a) { return abs(a) < INFINITY; }
inline int lround(float a) { return roundf(a); }
inline float fmod(float a, float b) { return fmodf(a, b); }
inline float pow(float a, float b) { return powf(a, b); }

#define UNARY(name)                                                                                \
  inline float name(float a) { return name##f(a); }
// clang-format off
UNARY(floor) UNARY(ceil) UNARY(nearbyint) UNARY(round) UNARY(trunc) UNARY(sqrt) UNARY(cbrt)
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(erf)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
// clang-format on
#undef UNARY

} // namespace std
