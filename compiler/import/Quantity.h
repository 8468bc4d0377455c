#pragma once

#include "dialects/sizes/Size.h"
#include "runtime/core/Function.h"

namespace nncc {

/// What is known, while compiling, of one element of a tensor.
struct Quantity {
  static Quantity anyOf(ElementType type);
  static Quantity of(double value);
  static Quantity of(const Size &size) { return {size.bounds(), size}; }

  bool isWhole() const { return exact && divisor == 1; }
  /// As an element of that type would hold it.
  Quantity as(ElementType type) const;

  Interval range;
  /// With this, it is `exact / divisor`, or the nearest float.
  std::optional<Size> exact = {};
  Size divisor = 1;
};

/// What holds for both.
Quantity either(const Quantity &a, const Quantity &b);

/// Follows a scalar function of floats or of integers. The result has yet to be given its type.
Quantity follow(Function function, std::span<const Quantity> operands, bool onFloats);

} // namespace nncc
