#pragma once

#include "runtime/core/Array.h"

namespace nncc::io {

/// An array on disk, read a part at a time. Failures throw `Error`, which need not name the file.
class Samples {
public:
  virtual ~Samples() = default;

  virtual const Shape &shape() const = 0;
  /// `count` elements from the row-major position `first`, which are whole items of the first axis.
  /// Until `allowAnyOrder`, that must be 0 or where the last part ended.
  virtual Array read(int64_t first, int64_t count) = 0;
  virtual void allowAnyOrder() {}
  virtual bool isCompressed() const { return false; }
};

} // namespace nncc::io
