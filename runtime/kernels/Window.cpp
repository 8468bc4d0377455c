#include "runtime/kernels/Window.h"

namespace nncc {

void narrowPadding(Call &call, size_t imageAxis, Range, Range sources) {
  if (imageAxis < 2)
    return;
  Shape &pads = call.attributes.at("pads").integers;
  size_t before = imageAxis - 2, after = before + pads.size() / 2;
  pads[before] = std::max<int64_t>(-sources.begin, 0);
  pads[after] = std::max<int64_t>(sources.end - call.inputs[0].shape[imageAxis], 0);
}

size_t spatialRank(const Call &call) {
  const Layout &input = call.inputs[0];
  if (input.rank() < 3 || input.rank() > 5)
    fail("expected an input with a batch, channels and 1 to 3 spatial axes, got {}",
         formatShape(input.shape));
  return input.rank() - 2;
}

Window Window::of(const Call &call, Dims kernel) {
  size_t rank = kernel.size();
  const Shape &pads = call.sizes("pads", 2 * rank, 0);
  Window window{{kernel.begin(), kernel.end()},
                call.sizes("strides", rank, 1),
                call.sizes("dilations", rank, 1),
                {pads.begin(), pads.begin() + rank},
                {pads.begin() + rank, pads.end()}};
  for (size_t axis = 0; axis < rank; ++axis)
    require(kernel[axis] > 0 && checkedMul(kernel[axis], window.dilations[axis]) < maxElements,
            "a window cannot have size {}", kernel[axis]);
  return window;
}

std::pair<int64_t, int64_t> Window::tapsWithin(size_t axis, int64_t position, int64_t begin,
                                               int64_t end) const {
  int64_t origin = source(axis, position, 0);
  auto tapsBelow = [&](int64_t bound) {
    int64_t distance = std::max<int64_t>(bound - origin, 0);
    return std::min(dilations[axis] == 1 ? distance : ceilDiv(distance, dilations[axis]),
                    kernel[axis]);
  };
  return {tapsBelow(begin), tapsBelow(end)};
}

std::optional<Reach> Window::reachAlong(size_t imageAxis) const {
  if (imageAxis == 0)
    return Reach{0};
  size_t axis = imageAxis - 2;
  if (imageAxis == 1 || std::max(padsBefore[axis], padsAfter[axis]) >= extent(axis))
    return std::nullopt;
  return Reach{imageAxis, strides[axis], extent(axis), padsBefore[axis]};
}

std::optional<Reach> Window::transposedReachAlong(size_t imageAxis) const {
  if (imageAxis == 0)
    return Reach{0};
  size_t axis = imageAxis - 2;
  if (imageAxis == 1 || extent(axis) < strides[axis] || padsAfter[axis] < 0)
    return std::nullopt;
  const int64_t overlap = extent(axis) - strides[axis];
  return Reach{imageAxis, 1, overlap + 1, overlap - padsBefore[axis], strides[axis]};
}

Shape Window::slideOver(Dims input) const {
  Shape output(input.begin(), input.end());
  for (size_t axis = 0; axis < rank(); ++axis) {
    int64_t padded = padsBefore[axis] + input[axis + 2] + padsAfter[axis];
    if (padded < extent(axis))
      fail("a {} window does not fit in the {} input", formatShape(kernel), formatShape(input));
    output[axis + 2] = (padded - extent(axis)) / strides[axis] + 1;
  }
  return output;
}

} // namespace nncc
