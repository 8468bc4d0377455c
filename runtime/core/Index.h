#pragma once

#include "runtime/core/Layout.h"

#include <array>
#include <utility>

namespace nncc {

/// A position in a tensor, kept off the heap.
class Index {
public:
  explicit Index(size_t rank) : rank(rank) {}
  Index(Dims position) : rank(position.size()) { std::ranges::copy(position, values.begin()); }

  /// The position of the `linear`th element of `shape` in row-major order.
  static Index unravel(int64_t linear, Dims shape) {
    Index index(shape.size());
    for (size_t axis = shape.size(); axis-- > 0 && linear > 0; linear /= shape[axis])
      index[axis] = linear % shape[axis];
    return index;
  }

  /// Moves to the next position in row-major order. Returns false on wrapping around.
  bool advance(Dims shape) {
    for (size_t axis = rank; axis-- > 0; values[axis] = 0)
      if (++values[axis] < shape[axis])
        return true;
    return false;
  }

  int64_t &operator[](size_t axis) { return values[axis]; }
  int64_t operator[](size_t axis) const { return values[axis]; }
  operator Dims() const { return {values.data(), rank}; }

private:
  std::array<int64_t, maxRank> values{};
  size_t rank;
};

template <typename Visitor>
void forEachIndex(Dims shape, Visitor &&visitor) {
  if (std::ranges::count(shape, 0))
    return;
  Index index(shape.size());
  do
    visitor(std::as_const(index));
  while (index.advance(shape));
}

} // namespace nncc
