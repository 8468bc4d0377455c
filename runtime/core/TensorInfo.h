#pragma once

#include "runtime/core/Layout.h"

namespace nncc {

/// A dense row-major tensor that users know by name.
struct TensorInfo {
  std::string name;
  ElementType type;
  Shape shape;
  int64_t bytes() const { return elementCount(shape) * sizeOf(type); }
};

} // namespace nncc
