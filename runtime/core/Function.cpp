#include "runtime/core/Function.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <cmath>

namespace nncc {
namespace {

struct Signature {
  const char *name;
  int arity;
};

constexpr Signature signatures[] = {
#define FUNCTION(Name, mnemonic, arity, value) {#mnemonic, arity},
#include "runtime/core/Functions.def"
};

constexpr float integersOnly = NAN;

/// Turns a remainder with the dividend's sign into one with the divisor's.
template <typename T>
T flooredRemainder(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0)
    return base == 1 || base == -1 ? power(base, exponent & 1) : 0;
  uint64_t result = 1;
  for (uint64_t square = base; exponent > 0; exponent >>= 1, square *= square)
    result *= exponent & 1 ? square : 1;
  return result;
}

std::optional<int64_t> applyToIntegers(Function function, int64_t a, int64_t b, int64_t c) {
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

} // namespace

const char *nameOf(Function function) { return signatures[static_cast<int>(function)].name; }
int arityOf(Function function) { return signatures[static_cast<int>(function)].arity; }

std::optional<Function> findFunction(std::string_view name) {
  for (int64_t number = 0; number < std::ssize(signatures); ++number)
    if (name == signatures[number].name)
      return functionAt(number);
  return std::nullopt;
}

Function functionAt(int64_t number) {
  require(number >= 0 && number < std::ssize(signatures), "unknown function {}", number);
  return static_cast<Function>(number);
}

bool isDefinedOnFloats(Function function) {
  return function < Function::BitAnd || function > Function::ShiftRight;
}

bool isDefinedOnIntegers(Function function) {
  return applyToIntegers(function, 1, 1, 1).has_value();
}

bool isComparison(Function function) {
  return function >= Function::Equal && function <= Function::LessEqual;
}

float apply(Function function, float a, float b, float c) {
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

int64_t apply(Function function, int64_t a, int64_t b, int64_t c) {
  return applyToIntegers(function, a, b, c).value_or(0);
}

} // namespace nncc
