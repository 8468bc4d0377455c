#pragma once

#include "runtime/core/Index.h"
#include "runtime/kernels/Reach.h"

namespace nncc {

/// The sliding window of a convolution or a pooling, with one entry for each spatial axis.
struct Window {
  Shape kernel, strides, dilations, padsBefore, padsAfter;

  /// Reads `strides`, `dilations` and `pads` (all those before, then all those after), or throws.
  static Window of(const Call &call, Dims kernel);

  size_t rank() const { return kernel.size(); }
  bool hasPadding() const { return padsBefore != Shape(rank()) || padsAfter != Shape(rank()); }
  int64_t extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// The input position that `tap` of the window at `position` reads. It may lie in the padding.
  int64_t source(size_t axis, int64_t position, int64_t tap) const {
    return position * strides[axis] - padsBefore[axis] + tap * dilations[axis];
  }
  /// The taps [first, second) of the window at `position` whose sources lie in [begin, end).
  std::pair<int64_t, int64_t> tapsWithin(size_t axis, int64_t position, int64_t begin,
                                         int64_t end) const;

  /// What the results along an axis of an image read of it. Nothing for the channels, or if some
  /// window holds only padding.
  std::optional<Reach> reachAlong(size_t imageAxis) const;

  /// The same for a transposed convolution. Nothing if some result is in no window.
  std::optional<Reach> transposedReachAlong(size_t imageAxis) const;

  /// `input` with each spatial size replaced by the number of windows along it.
  Shape slideOver(Dims input) const;
};

/// Leaves a call only the `pads` that `sources` covers, along one axis of its image.
void narrowPadding(Call &call, size_t imageAxis, Range results, Range sources);

/// Throws unless the first input is a batch of images with 1 to 3 spatial axes. Returns how many.
size_t spatialRank(const Call &call);

} // namespace nncc
