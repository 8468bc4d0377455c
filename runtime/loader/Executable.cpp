#include "runtime/loader/Executable.h"

#include "runtime/backends/cuda/Device.h"
#include "runtime/core/Copy.h"

namespace nncc {

static bool needsMoreScratch(const Implementation &implementation, const Step &step) {
  return implementation.scratchBytes > step.scratchBytes;
}

static bool fitsPlan(const Implementation &implementation, const Step &step) {
  return !implementation.repacking && !needsMoreScratch(implementation, step);
}

/// One of nncc's own kernels, unless the step was laid out for one of oneDNN's.
static std::unique_ptr<Implementation> selectFor(const Plan &plan, const Step &step, Isa isa) {
  Target target{plan.backend, isa, step.workers, OneDnnUse::Never};
  std::unique_ptr<Implementation> own = selectImplementation(target, step.call);
  bool isPlanForBetterMachine = findIsa(plan.isa) > isa;
  if (fitsPlan(*own, step) || isPlanForBetterMachine || isa != hostIsa())
    return own;
  target.oneDnn = OneDnnUse::WhereverItCan;
  std::unique_ptr<Implementation> other = selectImplementation(target, step.call);
  bool sparesRepacking = own->repacking && !other->repacking;
  return fitsPlan(*other, step) || sparesRepacking ? std::move(other) : std::move(own);
}

void Executable::forEachChoice(auto visitor) {
  for (size_t entry = 0; entry < choices.size(); ++entry)
    for (size_t step = 0; step < choices[entry].size(); ++step)
      visitor(plan.entries[entry], plan.entries[entry].steps[step], choices[entry][step]);
}

Executable::Executable(const Plan &plan, Isa isa) : plan(plan) {
  for (const Entry &entry : plan.entries) {
    std::vector<Choice> &ofEntry = choices.emplace_back();
    for (const Step &step : entry.steps)
      ofEntry.push_back(choose(step, isa));
  }
  reserveScratch();
}

Executable::Choice Executable::choose(const Step &step, Isa isa) {
  Choice choice{selectFor(plan, step, isa), {}, {}};
  if (const std::optional<Packing> &wanted = choice.implementation->repacking) {
    const Layout &weight = step.call.inputs[1];
    choice.weight = reserve({step.inputs[1].index, weight.type, *weight.packing, *wanted});
  }
  return choice;
}

/// One stretch serves all the steps whose scratch in the arena is too small. Lanes share it
/// equally.
void Executable::reserveScratch() {
  int64_t bytes = 0;
  forEachChoice([&](const Entry &entry, const Step &step, const Choice &choice) {
    if (needsMoreScratch(*choice.implementation, step))
      bytes = std::max<int64_t>(bytes, alignUp(choice.implementation->scratchBytes) *
                                           entry.lanesAround(step));
  });
  forEachChoice([&](const Entry &entry, const Step &step, Choice &choice) {
    int64_t bytesEachLane = bytes / alignment / entry.lanesAround(step) * alignment;
    if (needsMoreScratch(*choice.implementation, step))
      choice.scratch = extraBytes + step.lane * bytesEachLane;
  });
  extraBytes += bytes;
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
  forEachChoice([](const Entry &, const Step &step, Choice &choice) {
    try {
      choice.implementation->prepare();
    } catch (const std::bad_alloc &) {
      throw;
    } catch (const std::exception &error) {
      throw std::runtime_error(text("node '{}': {}", step.name, error.what()));
    }
  });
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
