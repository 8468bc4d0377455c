#pragma once

#include "runtime/kernels/Window.h"

namespace nncc {

/// The geometry of `max_pool` and `avg_pool`.
class Pooling {
public:
  explicit Pooling(const Call &call);

  /// What an average at `position`, which has only the spatial axes, divides by.
  int64_t divisor(Dims position) const;

  /// Visits the offset from its image's start of each input element in the window at `position`.
  template <typename Visitor>
  void forEachSource(Dims position, Visitor &&visitor, size_t axis = 0, int64_t base = 0) const {
    auto [first, end] = window.tapsWithin(axis, position[axis], 0, input.shape[axis + 2]);
    for (int64_t tap = first; tap < end; ++tap) {
      int64_t offset = base + window.source(axis, position[axis], tap) * input.strides[axis + 2];
      if (axis + 1 == window.rank())
        visitor(offset);
      else
        forEachSource(position, visitor, axis + 1, offset);
    }
  }

  const Layout input;
  const Window window;
  const bool isAverage;
  /// An average of bytes is rounded from mean(input - inputZero) * outputScale + outputZero.
  const float inputZero, outputScale, outputZero;

private:
  Shape countedPads;
};

} // namespace nncc
