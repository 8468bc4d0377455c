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
  /// If its shape varies, each axis's place in its entry point's table of sizes. `shape` then has
  /// the most that each can be.
  std::vector<uint32_t> sizes = {};

  int64_t bytes() const { return elementCount(shape) * sizeOf(type); }
};

} // namespace nncc
