#pragma once

#include "runtime/kernels/Window.h"

namespace nncc {

/// The geometry of the pooling kernels and their gradients.
class Pooling {
public:
  explicit Pooling(const Call &call) : Pooling(call, call.inputs[0]) {}
  /// For a gradient, whose result stands for the pooled input.
  Pooling(const Call &call, Layout input);

  /// What an average at `position`, which has only the spatial axes, divides by. It is at least 1,
  /// so that the average of an empty window is 0.
  int64_t divisor(Dims position) const;
  /// That divisor's factor for one spatial axis.
  int64_t countedTaps(size_t axis, int64_t position) const;

  /// Visits the offset from its image's start of each input element in the window at `position`.
  template <typename Visitor>
  void forEachSource(Dims position, Visitor &&visitor) const {
    forEachTap(position, [&](int64_t offset, int64_t) { visitor(offset); });
  }

  /// The same, but it also passes the row-major number of the tap within the window.
  template <typename Visitor>
  void forEachTap(Dims position, Visitor &&visitor, size_t axis = 0, int64_t base = 0,
                  int64_t outerTap = 0) const {
    auto [first, end] = window.tapsWithin(axis, position[axis], 0, input.shape[axis + 2]);
    for (int64_t tap = first; tap < end; ++tap) {
      int64_t offset = base + window.source(axis, position[axis], tap) * input.strides[axis + 2];
      int64_t number = outerTap * window.kernel[axis] + tap;
      if (axis + 1 == window.rank())
        visitor(offset, number);
      else
        forEachTap(position, visitor, axis + 1, offset, number);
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
