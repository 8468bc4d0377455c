#include "runtime/loader/Executable.h"

#include "runtime/backends/cuda/Preparation.h"
#include "runtime/core/Copy.h"

#include <numeric>

namespace nncc {

static bool needsMoreScratch(const Implementation &implementation, const Step &step) {
  return implementation.scratchBytes > step.scratchBytes && !step.group;
}

static bool fitsPlan(const Implementation &implementation, const Step &step) {
  return !implementation.repacking && !needsMoreScratch(implementation, step);
}

/// One of nncc's own kernels, unless the step was laid out for one of oneDNN's.
static std::unique_ptr<Implementation> selectFor(const Plan &plan, const Step &step, Isa isa) {
  Target target{plan.backend, isa, step.workers, OneDnnUse::Never, plan.precision};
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

Executable::Executable(const Plan &plan, Isa isa) : plan(plan), isa(isa) {
  for (const Entry &entry : plan.entries) {
    std::vector<Choice> &ofEntry = choices.emplace_back();
    for (const Step &step : entry.steps)
      ofEntry.emplace_back(choose(step)).isUpload = isUpload(plan, entry, step);
  }
  reserveScratch();
}

Executable::Choice Executable::choose(const Step &step) {
  Choice choice{selectFor(plan, step, isa), {}, {}};
  if (const std::optional<Packing> &wanted = choice.implementation->repacking) {
    const Layout &weight = step.call.inputs[1];
    choice.weight = reserve({step.inputs[1].index, weight.type, *weight.packing, *wanted});
  }
  return choice;
}

Executable::Choice Executable::chooseAgain(const Step &step, const Choice &planned) const {
  Choice choice{nullptr, planned.weight, planned.scratch};
  auto isEmpty = [](const Layout &result) { return result.elements() == 0; };
  if (std::ranges::all_of(step.call.outputs, isEmpty))
    return choice;

  Call call = step.call;
  if (planned.weight)
    call.inputs[1].packing = planned.implementation->repacking;
  const int64_t room = std::max(step.scratchBytes, planned.implementation->scratchBytes);
  auto fits = [&](const Target &target) {
    choice.implementation = selectImplementation(target, call);
    return choice.implementation->readsWeightOf(call) &&
           choice.implementation->scratchBytes <= room;
  };
  // The compiler tries only some sizes. Between those, fewer workers make up for more scratch.
  Target target = planned.implementation->target;
  for (; target.workers > 0; target.workers /= 2)
    if (fits(target))
      return choice;
  require(plan.backend == Backend::Cpu && fits({Backend::Reference, isa, 1}),
          "no kernel fits in its scratch at these sizes; compile the plan for this machine");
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

/// What divides an operand's address in every turn, and wherever a portion or a slice starts.
static int alignmentOf(const Entry &entry, Place place, const Layout &layout) {
  int64_t bytes = std::gcd(layout.offset, place.turnStride) * sizeOf(layout.type);
  if (place.space == schema::Space::Input || place.space == schema::Space::Output) {
    const TensorInfo &tensor =
        (place.space == schema::Space::Input ? entry.inputs : entry.outputs)[place.index];
    if (tensor.hasSamples)
      bytes =
          std::gcd(bytes, tensor.sizes.empty() ? entry.bytesOf(tensor, 1) : sizeOf(tensor.type));
    if (entry.hasTokens(tensor))
      bytes = std::gcd(bytes, sizeOf(tensor.type));
  }
  return std::gcd(bytes, cuda::widestAccess);
}

static cuda::Site siteOf(cuda::Preparation &preparation, const Entry &entry, const Step &step) {
  cuda::Site site{preparation, step.scratchBytes};
  const Layout &result = step.call.outputs[0];
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Layout &input = step.call.inputs[i];
    bool isOverwritten =
        step.inputs[i].sharesBufferWith(step.outputs[0]) && input.byteRange() == result.byteRange();
    site.inputs.push_back({alignmentOf(entry, step.inputs[i], input), isOverwritten});
  }
  for (size_t i = 0; i < step.outputs.size(); ++i)
    site.outputs.push_back({alignmentOf(entry, step.outputs[i], step.call.outputs[i])});
  return site;
}

void Executable::load(cuda::Device &device, bool timesEngines) {
  cuda::Preparation preparation(device, timesEngines);
  forEachChoice([&](const Entry &entry, const Step &step, Choice &choice) {
    if (!choice.isUpload && !step.group)
      choice.implementation->prepareOn(siteOf(preparation, entry, step));
  });
  preparation.compileKernels();

  deviceWeights.emplace(plan);
  cuda::Device::Memory memory = device.allocate(deviceWeights->bytes);
  for (size_t segment = 0; segment < plan.segments.size(); ++segment)
    if (std::optional<int64_t> offset = deviceWeights->offsets[segment])
      device.copy(memory.get() + *offset, plan.weight(segment), plan.segments[segment].bytes());
  device.wait();
  deviceMemory = std::move(memory);
  deviceOrdinal = device.ordinal();
}

void Executable::prepareOn(cuda::Device &device, const Entry &entry, const Step &step,
                           Implementation &implementation) {
  cuda::Preparation preparation(device, /*timesEngines=*/false);
  implementation.prepareOn(siteOf(preparation, entry, step));
  preparation.skipKernels("its kernel is specialized only for the largest sizes");
}

void Executable::prepareOn(cuda::Device &device) {
  std::lock_guard lock(mutex);
  if (!deviceMemory)
    load(device, /*timesEngines=*/false);
  require(deviceOrdinal == device.ordinal(),
          "the plan's weights are on GPU {}; open the plan once for each GPU", deviceOrdinal);
}

void Executable::tuneOn(cuda::Device &device) {
  std::lock_guard lock(mutex);
  require(!deviceMemory,
          "the plan's engines are already chosen; tune it once, before any instance");
  load(device, /*timesEngines=*/true);
}

} // namespace nncc
