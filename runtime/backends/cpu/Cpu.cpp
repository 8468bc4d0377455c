#include "runtime/backends/cpu/Cpu.h"

#include "runtime/backends/cpu/Isa.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {

std::optional<AxisSplit> splitAlongAxis(const Call &call) {
  const Layout &input = call.inputs[0], &output = call.outputs[0];
  if (!input.isDenseInOrderOf(output))
    return std::nullopt;
  // Only an axis with several elements shows where it lies.
  size_t axis = call.axis();
  int64_t length = input.shape[axis];
  int64_t inner = length > 1               ? input.strides[axis]
                  : output.shape[axis] > 1 ? output.strides[axis]
                                           : 1;
  return AxisSplit{input.elements() / length / inner, length, inner};
}

Selection select(const Call &call) {
  limitOwnKernels();
  auto isEmpty = [](const Layout &operand) { return operand.elements() == 0; };
  if (std::ranges::any_of(call.inputs, isEmpty) || std::ranges::any_of(call.outputs, isEmpty))
    return nullptr;

  const Kernel &kernel = findKernel(call.kernel);
  if (kernel.takesPackedWeight)
    return selectLinear(call);

  static constexpr std::pair<const Kernel *, Selection (*)(const Call &)> selectors[] = {
      {&kernels::avgPool, selectPool},
      {&kernels::concat, selectConcat},
      {&kernels::map, selectMap},
      {&kernels::maxPool, selectPool},
      {&kernels::normalize, selectNormalize},
      {&kernels::reduce, selectReduce},
      {&kernels::resample, selectResample},
      {&kernels::softmax, selectSoftmax},
      {&kernels::boxNms, selectBoxNms},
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
      {&kernels::scatter, selectScatter},
  };
  for (auto [candidate, selector] : selectors)
    if (candidate == &kernel)
      return selector(call);
  return nullptr;
}

} // namespace nncc::cpu
