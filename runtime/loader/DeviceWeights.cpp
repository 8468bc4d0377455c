#include "runtime/loader/DeviceWeights.h"

#include "runtime/kernels/Map.h"

namespace nncc {

bool isUpload(const Plan &plan, const Entry &entry, const Step &step) {
  const Call &call = step.call;
  return plan.backend == Backend::Cuda && entry.name == initEntryName && isCopy(call) &&
         step.inputs[0].space == schema::Space::Weights && call.outputs[0].isRowMajor() &&
         call.inputs[0].isArrangedLike(call.outputs[0]) && !step.loop && !entry.varies();
}

DeviceWeights::DeviceWeights(const Plan &plan) : offsets(plan.segments.size()) {
  auto place = [&](uint32_t segment) {
    if (offsets[segment])
      return;
    offsets[segment] = bytes;
    bytes = checkedAdd(bytes, alignUp(plan.segments[segment].bytes()));
  };
  for (const Entry &entry : plan.entries)
    for (const Step &step : entry.steps)
      for (const Place &input : step.inputs)
        if (input.space == schema::Space::Weights && !isUpload(plan, entry, step))
          place(input.index);
}

} // namespace nncc
