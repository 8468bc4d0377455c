#pragma once

#include "runtime/core/Layout.h"

namespace nncc {

/// A dense row-major tensor that users know by name.
struct TensorInfo {
  std::string name;
  ElementType type;
  Shape shape;
  /// Whether its first axis is cut evenly among the samples of a batch, of which a run may use
  /// fewer.
  bool hasSamples = false;

  int64_t bytes() const { return elementCount(shape) * sizeOf(type); }
  /// As it is for `samples` of a `batch`.
  TensorInfo narrowed(int64_t samples, int64_t batch) const {
    TensorInfo part = *this;
    if (hasSamples)
      part.shape[0] = shape[0] / batch * samples;
    return part;
  }
};

} // namespace nncc
