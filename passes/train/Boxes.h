#pragma once

#include "dialects/nn/Builder.h"
#include "runtime/core/Range.h"

/// How to compute only some of an op's results.
namespace nncc {

/// Some consecutive positions along each axis of a tensor.
struct Box : SmallVector<Range, 5> {
  static Box allOf(Value tensor);

  Shape shape() const;
  int64_t elements() const { return elementCount(shape()); }
  /// Grows to hold `other` too. One that has no axes yet becomes that.
  void cover(const Box &other);
  /// Where it lies in a row-major tensor of this shape, if that is one stretch.
  std::optional<Range> stretchIn(Dims whole) const;
};

/// What a box of an op's results reads of each operand. Nothing if it cannot be computed apart.
std::optional<SmallVector<Box>> sourcesOf(Operation *op, const Box &box);

/// Computes such a box, from operands that hold just its sources.
Operation *buildBox(nn::Builder &b, Operation *op, const Box &box, ValueRange operands);

/// The box `wanted` of a tensor, from a value that holds the box `held` of it.
Value sliceBox(nn::Builder &b, Value value, const Box &held, const Box &wanted);

} // namespace nncc
