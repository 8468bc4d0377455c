// How an instance runs an entry point: its slices, portions, controls, loops and steps.

#include "runtime/backends/Workers.h"
#include "runtime/backends/threads/FloatMode.h"
#include "runtime/loader/Instance.h"
#include "runtime/loader/Offload.h"

#include <cstring>

namespace nncc {

static size_t tensorNumber(const Entry &entry, Place place) {
  return place.space == schema::Space::Input ? place.index : entry.inputs.size() + place.index;
}

const std::byte *Instance::callersBuffer(const Pass &pass, Place place) const {
  const Bindings &bound = bindings[pass.entry];
  const size_t number = tensorNumber(executable.plan.entries[pass.entry], place);
  const int64_t skipped = bound.skippedBytes[number];
  if (offload)
    return offload->addressOf(pass.entry, number) + skipped;
  return (place.space == schema::Space::Input ? bound.inputs : bound.outputs)[place.index].data() +
         skipped;
}

/// Loading proves this for the largest buffers only.
void Instance::requireInCallersBuffer(const Pass &pass, Place place, const Layout &layout,
                                      int64_t turn) const {
  if (place.space != schema::Space::Input && place.space != schema::Space::Output)
    return;
  const Bindings &bound = bindings[pass.entry];
  const size_t number = tensorNumber(executable.plan.entries[pass.entry], place);
  const int64_t end = bound.skippedBytes[number] + layout.byteRange().second +
                      turn * place.turnStride * sizeOf(layout.type);
  const auto &buffers = place.space == schema::Space::Input ? bound.inputs : bound.outputs;
  require(end <= std::ssize(buffers[place.index]), "a step reaches outside the caller's buffer");
}

const std::byte *Instance::baseOf(const Pass &pass, Place place) const {
  switch (place.space) {
  case schema::Space::Arena:
    return arena;
  case schema::Space::Weights:
    return offload ? executable.weightOnDevice(place.index) : executable.plan.weight(place.index);
  case schema::Space::Input:
  case schema::Space::Output:
    return callersBuffer(pass, place);
  case schema::Space::Group:
    break;
  }
  __builtin_unreachable();
}

std::byte *Instance::addressOf(const Pass &pass, Place place, const Layout &layout,
                               int64_t turn) const {
  if (executable.plan.entries[pass.entry].varies())
    requireInCallersBuffer(pass, place, layout, turn);
  int64_t elements = layout.offset + turn * place.turnStride;
  // The loader has checked that only the arena and the outputs are written.
  return const_cast<std::byte *>(baseOf(pass, place)) + elements * sizeOf(layout.type);
}

void Instance::run(size_t entry, Observer *observer) {
  checkOrder(entry);
  RunSizes &sizes = sizesForRun(entry);
  const std::vector<Entry> &entries = executable.plan.entries;
  const Entry &described = entries[entry];
  if (described.growth)
    carried.requireRoom(
        described.runsInSlices() ? sizes.values.symbol(described.growth->slices->tokens()) : 0);
  bool isResumed = entry + 1 < entries.size() && entries[entry + 1].resumes;
  if (described.writesBeyondState || described.resumes || isResumed)
    resumable.reset();
  isCancelled.store(false, std::memory_order_relaxed);
  if (offload) {
    offload->run(entry, sizes, [&] { runSlices(entry, observer); }, !observer);
  } else {
    Crew::Shift shift(crew);
    FloatModeScope floatMode;
    runSlices(entry, observer);
  }
  // Until now, a failure has left what the state held as it was.
  if (described.growth)
    carried.setLength(sizes.values[described.growth->next]);
  if (isResumed)
    resumable = entry + 1;
  isInitialized = true;
}

void Instance::record(size_t entry) {
  // A graph would hold the sizes, and the path, of one run.
  if (offload && !entryAt(entry).varies())
    offload->record(entry, boundSamples(entry), [&] { runPortions(entry, nullptr); });
}

void Instance::wait() {
  if (offload)
    offload->wait();
}

/// Calls `visitor(tensor, bytes)` with each input and output, and what is skipped of it.
static void forEachTensor(const Entry &entry, Shape &skippedBytes, auto visitor) {
  auto bytes = skippedBytes.begin();
  for (const auto *tensors : {&entry.inputs, &entry.outputs})
    for (const TensorInfo &tensor : *tensors)
      visitor(tensor, *bytes++);
}

void Instance::runSlices(size_t entry, Observer *observer) {
  const Entry &described = entryAt(entry);
  RunSizes &sizes = bindings[entry].sizes;
  if (!described.runsInSlices())
    return runPortions(entry, observer);

  const schema::Slices &slices = *described.growth->slices;
  const int64_t tokens = sizes.values.symbol(slices.tokens()),
                unwanted = tokens - sizes.values.symbol(slices.wanted());
  forEachPart({0, tokens}, described.table.symbols[slices.fresh()].most, [&](Range slice) {
    sizes.hasRun = false;
    sizes.values.set(described.growth->held, carried.length() + slice.begin);
    sizes.values.set(slices.fresh(), slice.size());
    sizes.values.set(slices.kept(), std::clamp<int64_t>(slice.end - unwanted, 0, slice.size()));
    forEachTensor(described, bindings[entry].skippedBytes,
                  [&](const TensorInfo &tensor, int64_t &skipped) {
                    if (!described.hasTokens(tensor))
                      return;
                    // It holds the last of the tokens.
                    const int64_t own = sizes.sizeAlong(tensor, 1);
                    skipped = floorDiv(sizes.bytesOf(tensor), own) *
                              std::max<int64_t>(slice.begin - (tokens - own), 0);
                  });
    runPortions(entry, observer);
  });
}

void Instance::runPortions(size_t entry, Observer *observer) {
  const Entry &described = entryAt(entry);
  RunSizes &sizes = bindings[entry].sizes;
  if (described.growth)
    sizes.checkRequirements();

  int64_t done = 0;
  for (const Portion &portion : described.portions)
    for (; done + portion.samples <= sizes.samples; done += portion.samples) {
      forEachTensor(described, bindings[entry].skippedBytes,
                    [&](const TensorInfo &tensor, int64_t &skipped) {
                      if (tensor.hasSamples)
                        skipped = sizes.bytesOf(tensor) / sizes.samples * done;
                    });
      runPortion({entry, observer}, portion.steps);
    }
  sizes.hasRun = true;
}

void Instance::runPortion(const Pass &pass, Range steps) {
  const std::vector<schema::ControlT> &controls = executable.plan.entries[pass.entry].controls;
  for (int64_t step = steps.begin, control = 0;;) {
    if (isCancelled.load(std::memory_order_relaxed))
      throw Cancelled();
    if (control < std::ssize(controls) && controls[control].before_step <= step) {
      if (const schema::ControlT &next = controls[control++]; jumpsAt(pass, next))
        std::tie(control, step) = std::pair(next.other, next.offset);
    } else if (step < steps.end) {
      step = runFrom(pass, step);
    } else {
      return;
    }
  }
}

bool Instance::jumpsAt(const Pass &pass, const schema::ControlT &control) {
  RunSizes &sizes = bindings[pass.entry].sizes;
  switch (control.action) {
  case schema::Action::RequireEqual:
  case schema::Action::RequireAtMost:
    sizes.check(control);
    return false;
  case schema::Action::Assign:
    sizes.assign(control, sizes.values[control.value]);
    return false;
  case schema::Action::Read: {
    int64_t value = 0;
    if (offload) {
      offload->device->copy(&value, arena + control.offset, sizeof value);
      offload->wait();
    } else {
      std::memcpy(&value, arena + control.offset, sizeof value);
    }
    sizes.assign(control, value);
    return false;
  }
  case schema::Action::Jump:
    return sizes.values[control.value] <= 0;
  }
  return false;
}

int64_t Instance::runFrom(const Pass &pass, int64_t index) {
  const Entry &entry = executable.plan.entries[pass.entry];
  const Step &step = entry.steps[index];
  Bindings &bound = bindings[pass.entry];
  if (step.loop) {
    runBands(pass, bound.tasks.loop(*step.loop));
    return entry.loops[*step.loop].lanes.back().end;
  }
  if (step.group) {
    runBands(pass, bound.tasks.group(*step.group, bound.sizes.values));
    return entry.groups[*step.group].first_step + entry.groups[*step.group].axes.size();
  }
  runTask(pass, bound.tasks.step(index, bound.sizes.values), /*turn=*/0);
  return index + 1;
}

void Instance::runBands(const Pass &pass, Tasks::Bands bands) {
  runTeams(bands.loop.lanes.size(), [&](int lane) {
    const Range steps = bands.loop.lanes[lane];
    for (int64_t turn = 0; turn < bands.loop.turns && !isCancelled.load(std::memory_order_relaxed);
         ++turn)
      for (const Task &task : bands.tasks.subspan(steps.begin, steps.size()))
        if (task.step->turns.contains(turn))
          runTask(pass, task, turn - task.step->turns.begin);
  });
}

void Instance::upload(const Pass &pass, const Step &step) {
  auto [first, end] = step.call.inputs[0].byteRange();
  offload->device->copy(addressOf(pass, step.outputs[0], step.call.outputs[0], /*turn=*/0),
                        executable.plan.weight(step.inputs[0].index) + first, end - first);
}

void Instance::runTask(const Pass &pass, const Task &task, int64_t turn) {
  const Step &step = *task.step;
  const Executable::Choice &choice = *task.choice;
  if (!choice.implementation)
    return;
  if (choice.isUpload)
    return upload(pass, step);
  auto &[inputs, outputs] = lanes[step.lane];
  inputs.clear();
  outputs.clear();
  for (size_t i = 0; i < step.inputs.size(); ++i)
    inputs.push_back(addressOf(pass, step.inputs[i], step.call.inputs[i], turn));
  for (size_t i = 0; i < step.outputs.size(); ++i)
    outputs.push_back(addressOf(pass, step.outputs[i], step.call.outputs[i], turn));
  if (choice.weight)
    inputs[1] = extra + *choice.weight;
  Buffers buffers{inputs, outputs,
                  choice.scratch ? extra + *choice.scratch : arena + step.scratchOffset};
  if (offload) {
    buffers.device = offload->device.get();
    buffers.device->step = Offload::stepNumber(pass.entry, task.index);
  }
  if (pass.observer)
    pass.observer->before(task, buffers);
  try {
    choice.implementation->execute(buffers);
  } catch (const Error &error) {
    fail("node '{}': {}", step.name, error.what());
  }
  if (pass.observer)
    pass.observer->after(task, buffers);
}

} // namespace nncc
