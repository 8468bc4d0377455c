#pragma once

#include "runtime/core/ElementType.h"

#include <optional>
#include <string_view>

namespace nncc {

enum class Function : uint8_t {
#define FUNCTION(Name, mnemonic, arity, value) Name,
#include "runtime/core/Functions.def"
};

const char *nameOf(Function function);
int arityOf(Function function);
std::optional<Function> findFunction(std::string_view name);
/// Throws unless `number` is the position of a function.
Function functionAt(int64_t number);

/// The first format version that has it.
uint32_t formatVersionFor(Function function);

bool isDefinedOnFloats(Function function);
bool isDefinedOnIntegers(Function function);
bool isComparison(Function function);

float apply(Function function, float a, float b = 0, float c = 0);
/// Wraps on overflow. Division truncates, and gives 0 for a divisor of 0.
int64_t apply(Function function, int64_t a, int64_t b = 0, int64_t c = 0);

/// `function` on two stored elements.
template <typename T>
T combine(Function function, T a, T b) {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, float, int64_t>;
  return convert<T>(apply(function, convert<Wide>(a), convert<Wide>(b)));
}

} // namespace nncc
