#include "runtime/backends/cpu/Cpu.h"

#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {

std::optional<AxisSplit> splitAlongAxis(const Call &call) {
  const Layout &input = call.inputs[0], &output = call.outputs[0];
  if (!input.isDenseInOrderOf(output))
    return std::nullopt;
  // Only an axis with several elements shows where it lies.
  size_t axis = call.axis();
  int64_t length = input.shape[axis];
  int64_t inner = 1;
  if (length > 1)
    inner = input.strides[axis];
  else if (output.shape[axis] > 1)
    inner = output.strides[axis];
  return AxisSplit{input.elements() / length / inner, length, inner};
}

/// For a kernel whose reference version is already a tight loop.
static Selection selectPlain(const Call &call) {
  return implement("plain", [call, run = findKernel(call.kernel).reference](
                                const Buffers &buffers) { run(call, buffers); });
}

Selection select(const Call &call) {
  auto isEmpty = [](const Layout &operand) { return operand.elements() == 0; };
  if (std::ranges::any_of(call.inputs, isEmpty) || std::ranges::any_of(call.outputs, isEmpty))
    return nullptr;

  const Kernel &kernel = findKernel(call.kernel);
  if (kernel.takesPackedWeight)
    return selectLinear(call);
  const bool takesNarrowFloats = &kernel == &kernels::attention || &kernel == &kernels::scatter ||
                                 (&kernel == &kernels::map && !call.has("pieces"));
  if (call.hasNarrowFloats() && !takesNarrowFloats)
    return nullptr;

  static constexpr std::pair<const Kernel *, Selection (*)(const Call &)> selectors[] = {
      {&kernels::avgPool, selectPool},
      {&kernels::concat, selectConcat},
      {&kernels::map, selectMap},
      {&kernels::maxPool, selectPool},
      {&kernels::normalize, selectNormalize},
      {&kernels::reduce, selectReduce},
      {&kernels::resample, selectResample},
      {&kernels::softmax, selectSoftmax},
      {&kernels::attention, selectAttention},
      {&kernels::boxNms, selectBoxNms},
      {&kernels::codedDense, selectCodedDense},
      {&kernels::codedGather, selectPlain},
      {&kernels::gather, selectGather},
      {&kernels::matmul, selectMatmul},
      {&kernels::roiAlign, selectRoiAlign},
      {&kernels::topK, selectTopK},
      {&kernels::convWeightGradient, selectWeightGradient},
      {&kernels::applyMask, selectApplyMask},
      {&kernels::argMaxPool, selectArgMaxPool},
      {&kernels::avgPoolGradient, selectPoolGradient},
      {&kernels::dropout, selectDropout},
      {&kernels::mapSum, selectMapSum},
      {&kernels::maxPoolGradient, selectPoolGradient},
      {&kernels::moments, selectMoments},
      {&kernels::packMask, selectPackMask},
      {&kernels::iota, selectPlain},
      {&kernels::nonZero, selectPlain},
      {&kernels::roiAlignGradient, selectPlain},
      {&kernels::scan, selectScan},
      {&kernels::scatter, selectScatter},
  };
  for (auto [candidate, selector] : selectors)
    if (candidate == &kernel)
      return selector(call);
  return nullptr;
}

} // namespace nncc::cpu
