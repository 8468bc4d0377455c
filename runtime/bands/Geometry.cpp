#include "runtime/bands/Geometry.h"

namespace nncc::bands {

std::optional<size_t> Parts::axisOf(const Layout &view) const {
  const int64_t period = count * stride;
  std::optional<size_t> found;
  // What the view covers of the first part.
  int64_t first = view.offset % period, last = first;
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    int64_t size = view.shape[axis], step = view.strides[axis];
    if (step % period == 0)
      continue;
    if (!found && size % count == 0 && size * step == period) {
      found = axis;
      size /= count;
    }
    (step < 0 ? first : last) += (size - 1) * step;
  }
  return first >= 0 && last < stride ? found : std::nullopt;
}

Layout Parts::shrink(const Layout &view, int64_t fewer) const {
  const int64_t period = count * stride;
  auto shrunk = [&](int64_t distance) {
    return distance / period * fewer * stride + distance % period;
  };
  Layout result = view;
  int64_t &size = result.shape[axisOf(view).value()];
  size = size / count * fewer;
  result.offset = shrunk(view.offset);
  std::ranges::transform(view.strides, result.strides.begin(), shrunk);
  return result;
}

bool hasWholeRows(const Layout &dense, size_t axis) {
  return dense.shape[axis] * dense.strides[axis] == dense.elements();
}

bool readsByRows(const Layout &view, size_t viewAxis, const Layout &tensor, size_t rowAxis) {
  int64_t rows = tensor.shape[rowAxis];
  if (!hasWholeRows(tensor, rowAxis))
    return view == tensor && viewAxis == rowAxis;
  return view.shape[viewAxis] == rows &&
         Parts::along(tensor, rowAxis, rows).axisOf(view) == viewAxis;
}

} // namespace nncc::bands
