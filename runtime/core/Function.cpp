#include "runtime/core/Function.h"

#include "runtime/core/Scalar.h"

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

uint32_t formatVersionFor(Function function) { return function <= Function::Select ? 1 : 2; }

bool isDefinedOnFloats(Function function) {
  return function < Function::BitAnd || function > Function::ShiftRight;
}

bool isDefinedOnIntegers(Function function) { return scalar::isDefinedOnIntegers(function); }

bool isComparison(Function function) {
  return function >= Function::Equal && function <= Function::LessEqual;
}

float apply(Function function, float a, float b, float c) {
  return scalar::apply(function, a, b, c);
}

int64_t apply(Function function, int64_t a, int64_t b, int64_t c) {
  return scalar::apply(function, a, b, c);
}

} // namespace nncc
