#include "runtime/loader/Executable.h"

#include "runtime/backends/Workers.h"
#include "runtime/backends/cuda/Device.h"
#include "runtime/core/Copy.h"

namespace nncc {

Executable::Executable(const Plan &plan) : plan(plan) {
  int64_t extraScratch = 0;
  for (const Entry &entry : plan.entries) {
    choices.emplace_back();
    for (const Step &step : entry.steps) {
      int64_t lanes = entry.lanesAround(step);
      WorkerScope workers(step.workers);
      Choice choice{selectImplementation(plan.backend, step.call), {}, {}};
      if (const auto &wanted = choice.implementation->repacking) {
        const Layout &weight = step.call.inputs[1];
        choice.weight = reserve({step.inputs[1].index, weight.type, *weight.packing, *wanted});
      }
      if (choice.implementation->scratchBytes > step.scratchBytes) {
        extraScratch = std::max(extraScratch, alignUp(choice.implementation->scratchBytes) * lanes);
        choice.scratch = 0;
      }
      choices.back().push_back(std::move(choice));
    }
  }
  // Each lane has an equal share.
  for (size_t entry = 0; entry < choices.size(); ++entry)
    for (size_t index = 0; index < choices[entry].size(); ++index)
      if (const Step &step = plan.entries[entry].steps[index]; choices[entry][index].scratch)
        choices[entry][index].scratch = extraBytes + extraScratch / alignment /
                                                         plan.entries[entry].lanesAround(step) *
                                                         alignment * step.lane;
  extraBytes += extraScratch;
}

int64_t Executable::reserve(Repacking repacking) {
  for (const auto &[known, offset] : repackings)
    if (known == repacking)
      return offset;
  int64_t bytes = alignUp(repacking.to.storedElements() * sizeOf(repacking.type));
  repackings.emplace_back(std::move(repacking), extraBytes);
  return std::exchange(extraBytes, checkedAdd(extraBytes, bytes));
}

void Executable::prepare(std::byte *extra) {
  for (const auto &[weight, offset] : repackings)
    repack(weight.type, plan.weight(weight.segment), weight.from, extra + offset, weight.to);

  std::lock_guard lock(mutex);
  if (isPrepared)
    return;
  for (size_t entry = 0; entry < choices.size(); ++entry) {
    for (size_t step = 0; step < choices[entry].size(); ++step) {
      const Entry &described = plan.entries[entry];
      try {
        choices[entry][step].implementation->prepare();
      } catch (const std::bad_alloc &) {
        throw;
      } catch (const std::exception &error) {
        throw std::runtime_error(text("node '{}': {}", described.steps[step].name, error.what()));
      }
    }
  }
  isPrepared = true;
}

const std::byte *Executable::prepareOn(cuda::Device &device) {
  std::lock_guard lock(mutex);
  if (!deviceWeights) {
    for (const auto &entry : choices)
      for (const Choice &choice : entry)
        choice.implementation->prepareOn(device, plan.allowsTf32);
    cuda::Device::Memory weights = device.allocate(plan.weightBytes);
    device.copy(weights.get(), plan.allWeights().data(), plan.weightBytes);
    device.wait();
    deviceWeights = std::move(weights);
    deviceOrdinal = device.ordinal();
  }
  require(deviceOrdinal == device.ordinal(),
          "the plan's weights are on GPU {}; open the plan once for each GPU", deviceOrdinal);
  return deviceWeights.get();
}

} // namespace nncc
