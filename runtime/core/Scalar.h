#pragma once

#include "runtime/core/Function.h"

/// What the functions of `Function.h` compute, inline, so that a GPU computes the same.
namespace nncc::scalar {

NNCC_PORTABLE constexpr int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  uint64_t result = 1;
  exponent = exponent < 0 ? exponent & 1 : exponent;
  for (uint64_t square = base; exponent > 0; exponent >>= 1, square *= square)
    result *= exponent & 1 ? square : 1;
  return result;
}

NNCC_PORTABLE constexpr std::optional<int64_t> applyToIntegers(Function function, int64_t a,
                                                               int64_t b, int64_t c) {
  uint64_t x = a, y = b; // Unsigned arithmetic wraps.
  switch (function) {
    // clang-format off
  case Function::Identity:   return a;
  case Function::Neg:        return -x;
  case Function::Abs:        return a < 0 ? -x : x;
  case Function::Sign:       return (a > 0) - (a < 0);
  case Function::Relu:       return std::max<int64_t>(a, 0);
  case Function::Add:        return x + y;
  case Function::Sub:        return x - y;
  case Function::Mul:        return x * y;
  case Function::Div:        return b == 0 ? 0 : b == -1 ? -x : a / b;
  case Function::Pow:        return power(a, b);
  case Function::Min:        return std::min(a, b);
  case Function::Max:        return std::max(a, b);
  case Function::Rem:        return b == 0 || b == -1 ? 0 : a % b;
  case Function::Mod:        return b == 0 || b == -1 ? 0 : flooredRemainder(a % b, b);
  case Function::Equal:      return a == b;
  case Function::NotEqual:   return a != b;
  case Function::Less:       return a < b;
  case Function::LessEqual:  return a <= b;
  case Function::BitAnd:     return a & b;
  case Function::BitOr:      return a | b;
  case Function::BitXor:     return a ^ b;
  case Function::ShiftLeft:  return y < 64 ? x << y : 0;
  case Function::ShiftRight: return a >> std::min<uint64_t>(y, 63);
  case Function::Clip:       return std::min(std::max(a, b), c);
  case Function::Select:     return a != 0 ? b : c;
  default:                   return std::nullopt;
    // clang-format on
  }
}

constexpr bool isDefinedOnIntegers(Function function) {
  return applyToIntegers(function, 1, 1, 1).has_value();
}

NNCC_PORTABLE inline float apply(Function function, float a, float b, float c) {
  constexpr float integersOnly = NAN;
  switch (function) {
    // NOLINTBEGIN(bugprone-branch-clone)
#define FUNCTION(Name, mnemonic, arity, value)                                                     \
  case Function::Name:                                                                             \
    return (value);
#include "runtime/core/Functions.def"
    // NOLINTEND(bugprone-branch-clone)
  }
  __builtin_unreachable();
}

NNCC_PORTABLE inline int64_t apply(Function function, int64_t a, int64_t b, int64_t c) {
  return applyToIntegers(function, a, b, c).value_or(0);
}

} // namespace nncc::scalar
