#include "runtime/kernels/Reach.h"

#include "runtime/kernels/Kernel.h"

namespace nncc {

Reaches reachesOf(const Call &call, size_t axis) {
  auto isEmpty = [](const Layout &operand) { return operand.elements() == 0; };
  auto rule = findKernel(call.kernel).reach;
  if (!rule || std::ranges::any_of(call.inputs, isEmpty) || isEmpty(call.outputs[0]))
    return std::nullopt;
  return rule(call, axis);
}

Reaches reachAlike(const Call &call, size_t axis) {
  for (const char *name : {"axes", "axis", "piece_axis"})
    if (call.has(name) && std::ranges::count(call.integers(name), axis) > 0)
      return std::nullopt;
  const Layout &result = call.outputs[0];
  std::vector<Reach> reaches;
  for (const Layout &input : call.inputs) {
    size_t missing = result.rank() - input.rank();
    bool moves = axis >= missing && input.shape[axis - missing] == result.shape[axis];
    reaches.push_back({moves ? std::optional(axis - missing) : std::nullopt});
  }
  return reaches;
}

static void keepOnly(Layout &operand, size_t axis, Range part) {
  operand.offset += part.begin * operand.strides[axis];
  operand.shape[axis] = part.size();
}

/// Leaves a window only the padding that `sources` covers, along one spatial axis.
static void narrowPadding(Call &call, size_t spatial, Range sources, int64_t size) {
  Shape &pads = call.attributes.at("pads").integers;
  size_t before = spatial, after = spatial + pads.size() / 2;
  pads[before] = std::max<int64_t>(-sources.begin, 0);
  pads[after] = std::max<int64_t>(sources.end - size, 0);
  if (auto counted = call.attributes.find("counted_pads"); counted != call.attributes.end())
    for (size_t side : {before, after})
      counted->second.integers[side] = std::min(counted->second.integers[side], pads[side]);
}

Call narrow(Call call, size_t axis, Range results) {
  std::vector<Reach> reaches = reachesOf(call, axis).value();
  if (call.has("pads") && axis >= 2)
    narrowPadding(call, axis - 2, reaches[0].sourcesOf(results), call.inputs[0].shape[axis]);
  for (size_t i = 0; i < reaches.size(); ++i)
    if (std::optional<size_t> along = reaches[i].axis)
      keepOnly(call.inputs[i], *along,
               reaches[i].sourcesOf(results).within({0, call.inputs[i].shape[*along]}));
  for (Layout &output : call.outputs)
    keepOnly(output, axis, results);
  return call;
}

} // namespace nncc
