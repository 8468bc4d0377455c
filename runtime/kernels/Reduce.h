#pragma once

#include "runtime/core/Index.h"

namespace nncc {

/// `shape` with size 1 along `axes`.
inline Shape reducedShape(Shape shape, Dims axes) {
  for (int64_t axis : axes)
    shape[axis] = 1;
  return shape;
}

/// Calls `visitor(first, forEachMember)` for each set of elements that differ only along the axes.
/// `forEachMember` in turn visits the position of each one.
template <typename Visitor>
void forEachGroup(const Shape &shape, Dims axes, Visitor &&visitor) {
  Shape sizes = permuted(shape, axes);
  forEachIndex(reducedShape(shape, axes), [&](const Index &first) {
    visitor(first, [&](auto &&visitMember) {
      Index member = first;
      forEachIndex(sizes, [&](const Index &along) {
        for (size_t i = 0; i < axes.size(); ++i)
          member[axes[i]] = along[i];
        visitMember(member);
      });
    });
  });
}

} // namespace nncc
