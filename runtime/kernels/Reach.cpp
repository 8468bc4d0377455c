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

Reaches reachByBroadcasting(const Call &call, size_t axis) {
  const Layout &result = call.outputs[0];
  std::vector<Reach> reaches;
  for (const Layout &input : call.inputs) {
    size_t missing = result.rank() - input.rank();
    bool moves = axis >= missing && input.shape[axis - missing] == result.shape[axis];
    reaches.push_back({moves ? std::optional(axis - missing) : std::nullopt});
  }
  return reaches;
}

Reaches reachBesideAxis(const Call &call, size_t axis) {
  return axis == call.axis() ? std::nullopt : reachByBroadcasting(call, axis);
}

Reaches reachBesideAxes(const Call &call, size_t axis) {
  return std::ranges::count(call.axes(), axis) > 0 ? std::nullopt : reachByBroadcasting(call, axis);
}

static void keepOnly(Layout &operand, size_t axis, Range part) {
  operand.offset += part.begin * operand.strides[axis];
  operand.shape[axis] = part.size();
}

Call narrow(Call call, size_t axis, Range results) {
  std::vector<Reach> reaches = reachesOf(call, axis).value();
  if (auto rule = findKernel(call.kernel).narrowAttributes)
    rule(call, axis, results, reaches[0].sourcesOf(results));
  for (size_t i = 0; i < reaches.size(); ++i)
    if (std::optional<size_t> along = reaches[i].axis)
      keepOnly(call.inputs[i], *along,
               reaches[i].sourcesOf(results).within({0, call.inputs[i].shape[*along]}));
  for (Layout &output : call.outputs)
    keepOnly(output, axis, results);
  return call;
}

} // namespace nncc
