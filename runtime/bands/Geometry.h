#pragma once

#include "runtime/kernels/Reach.h"

/// Running a group of calls band by band, so that what passes between them never exists whole.
/// Nothing here sees IR.
namespace nncc::bands {

/// A buffer that is cut into `count` equal parts, such as samples or rows, which lie `stride`
/// apart.
struct Parts {
  int64_t count, stride;

  /// Those of a dense tensor along an axis.
  static Parts along(const Layout &dense, size_t axis, int64_t count) {
    return {count, dense.shape[axis] / count * dense.strides[axis]};
  }

  /// The axis of a view that passes through the parts in order, if the view treats them all alike.
  std::optional<size_t> axisOf(const Layout &view) const;
  /// Such a view as it would be if the buffer had only `fewer` parts.
  Layout shrink(const Layout &view, int64_t fewer) const;
};

/// Whether the rows along `axis` of a dense tensor are each one run of memory.
bool hasWholeRows(const Layout &dense, size_t axis);

/// Whether a view of a tensor can be read from a buffer that holds only some of its rows.
bool readsByRows(const Layout &view, size_t viewAxis, const Layout &tensor, size_t rowAxis);

} // namespace nncc::bands
