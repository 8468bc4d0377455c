#include "runtime/backends/cpu/Cpu.h"

#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {

Selection select(const Call &call, std::optional<int64_t> plannedScratch) {
  auto isEmpty = [](const Layout &operand) { return operand.elements() == 0; };
  if (std::ranges::any_of(call.inputs, isEmpty) || std::ranges::any_of(call.outputs, isEmpty))
    return nullptr;

  const Kernel &kernel = findKernel(call.kernel);
  if (kernel.takesPackedWeight)
    return selectLinear(call, plannedScratch);

  static constexpr std::pair<const Kernel *, Selection (*)(const Call &)> selectors[] = {
      {&kernels::avgPool, selectPool},
      {&kernels::concat, selectConcat},
      {&kernels::map, selectMap},
      {&kernels::maxPool, selectPool},
      {&kernels::normalize, selectNormalize},
      {&kernels::reduce, selectReduce},
      {&kernels::resample, selectResample},
      {&kernels::softmax, selectSoftmax},
  };
  for (auto [candidate, selector] : selectors)
    if (candidate == &kernel)
      return selector(call);
  return nullptr;
}

} // namespace nncc::cpu
