#include "runtime/loader/Instance.h"

#include "runtime/backends/Workers.h"
#include "runtime/backends/threads/FloatMode.h"
#include "runtime/loader/Offload.h"

namespace nncc {

using Bytes = std::span<const std::byte>;

std::byte *Instance::borrowOrAllocate(std::span<std::byte> given, int64_t needed,
                                      AlignedBuffer &own, const char *role) {
  require(!given.data() || given.size() >= static_cast<size_t>(needed),
          "the {} has {} bytes, but the plan needs {}", role, given.size(), needed);
  require(reinterpret_cast<uintptr_t>(given.data()) % alignment == 0,
          "the {} must be aligned to {} bytes", role, alignment);
  if (offload)
    return offload->borrowOrAllocate(given.data(), needed, role);
  if (given.data())
    return given.data();
  own = AlignedBuffer(needed);
  return own.data();
}

int Instance::threadCount(const Plan &plan, int threads) {
  require(threads >= 0, "the thread count is negative");
  return std::min(plan.threads, threads > 0 ? threads : defaultThreadCount());
}

Instance::Instance(Executable &executable, int threads, std::span<std::byte> givenArena,
                   std::span<std::byte> givenExtra, void *stream)
    : executable(executable), crew(threadCount(executable.plan, threads)),
      offload(executable.plan.backend == Backend::Cuda
                  ? std::make_unique<Offload>(executable, stream)
                  : nullptr),
      arena(borrowOrAllocate(givenArena, executable.plan.arenaBytes, ownArena, "arena")),
      extra(borrowOrAllocate(givenExtra, executable.extraBytes, ownExtra, "extra buffer")) {
  for (const Entry &entry : executable.plan.entries) {
    bindings.push_back(
        {std::vector<Bytes>(entry.inputs.size()), std::vector<Bytes>(entry.outputs.size())});
    for (const Step &step : entry.steps) {
      lanes.resize(std::max(lanes.size(), step.lane + 1));
      // Whole cache lines keep the lanes' writes apart.
      lanes[step.lane].inputs.reserve(step.inputs.size() + alignment);
      lanes[step.lane].outputs.reserve(step.outputs.size() + alignment);
    }
  }
  if (!offload) {
    executable.prepare(extra);
    return;
  }
  std::vector<std::byte> repacked(executable.extraBytes);
  executable.prepare(repacked.data());
  offload->device->copy(extra, repacked.data(), executable.extraBytes);
  offload->wait();
}

Instance::~Instance() = default;

const Entry &Instance::entryAt(size_t entry) const {
  require(entry < bindings.size(), "the plan has no entry point {}", entry);
  return executable.plan.entries[entry];
}

static void checkBuffer(const Entry &entry, const std::vector<TensorInfo> &tensors, size_t index,
                        Bytes data, const char *role) {
  require(index < tensors.size(), "the plan has no {} {}", role, index);
  const TensorInfo &tensor = tensors[index];
  size_t most = tensor.bytes(), each = entry.bytesOf(tensor, 1);
  bool holdsFewerSamples = each <= data.size() && data.size() < most && data.size() % each == 0;
  if (data.size() != most && !holdsFewerSamples)
    fail("the {} '{}' takes {} bytes{}, got {}", role, tensor.name, most,
         tensor.hasSamples ? text(", or {} for each of fewer samples", each) : "", data.size());
  bool isAligned = reinterpret_cast<uintptr_t>(data.data()) % sizeOf(tensor.type) == 0;
  require((data.data() || data.empty()) && isAligned,
          "the buffer for the {} '{}' is null or misaligned", role, tensor.name);
}

void Instance::bindInput(size_t entry, size_t index, Bytes data) {
  const Entry &described = entryAt(entry);
  checkBuffer(described, described.inputs, index, data, "input");
  if (offload)
    offload->bind(entry, index, data);
  bindings[entry].inputs[index] = data;
}

void Instance::bindOutput(size_t entry, size_t index, std::span<std::byte> data) {
  const Entry &described = entryAt(entry);
  checkBuffer(described, described.outputs, index, data, "output");
  if (offload)
    offload->bind(entry, described.inputs.size() + index, data);
  bindings[entry].outputs[index] = data;
}

static bool overlap(Bytes a, Bytes b) {
  return std::max(a.data(), b.data(), std::less{}) <
         std::min(a.data() + a.size(), b.data() + b.size(), std::less{});
}

int64_t Instance::boundSamples(size_t entry) const {
  const Entry &described = entryAt(entry);
  auto input = std::ranges::find_if(described.inputs, &TensorInfo::hasSamples);
  if (input == described.inputs.end())
    return described.batch;
  return bindings[entry].inputs[input - described.inputs.begin()].size() /
         described.bytesOf(*input, 1);
}

void Instance::checkBindings(size_t entry) const {
  const Entry &described = entryAt(entry);
  const auto &[in, out] = bindings[entry];
  int64_t samples = boundSamples(entry);
  auto check = [&](const TensorInfo &tensor, const Bytes &data, bool mayBeLarger) {
    require(!data.empty() || tensor.bytes() == 0, "'{}' is not bound to a buffer", tensor.name);
    int64_t spare = std::ssize(data) - described.bytesOf(tensor, samples);
    require(spare == 0 || (spare > 0 && mayBeLarger),
            "the buffer of '{}' is not for {} samples, as the first input's is", tensor.name,
            samples);
    require(!overlap(data, Bytes(arena, executable.plan.arenaBytes)),
            "the buffer of '{}' overlaps the arena", tensor.name);
    for (size_t i = 0; i < out.size(); ++i)
      require(&out[i] == &data || !overlap(data, out[i]), "the buffers of '{}' and '{}' overlap",
              tensor.name, described.outputs[i].name);
  };
  for (size_t i = 0; i < in.size(); ++i)
    check(described.inputs[i], in[i], /*mayBeLarger=*/false);
  for (size_t i = 0; i < out.size(); ++i)
    check(described.outputs[i], out[i], /*mayBeLarger=*/true);
}

void Instance::checkOrder(size_t entry) const {
  const Entry &described = entryAt(entry);
  require(isInitialized || described.name == initEntryName,
          "the variables have no values yet; run '{}' before '{}'", initEntryName, described.name);
  if (described.resumes && resumable != entry)
    fail("'{0}' needs the values that '{1}' leaves in the arena, and they are not there; run '{1}' "
         "before each '{0}'",
         described.name, entryAt(entry - 1).name);
}

const Variable &Instance::variableAt(size_t index) const {
  require(index < executable.plan.variables.size(), "the plan has no variable {}", index);
  return executable.plan.variables[index];
}

Bytes Instance::variable(size_t index) const {
  const Variable &variable = variableAt(index);
  const std::byte *base =
      variable.isMutable() ? arena : executable.plan.weight(variable.place.index);
  return {base + variable.offset, static_cast<size_t>(variable.bytes())};
}

std::span<std::byte> Instance::mutableVariable(size_t index) {
  const Variable &variable = variableAt(index);
  require(variable.isMutable(), "'{}' is a constant of the plan, and cannot be changed",
          variable.name);
  return {arena + variable.offset, static_cast<size_t>(variable.bytes())};
}

void Instance::copy(std::span<std::byte> to, Bytes from, size_t variable) {
  const Variable &described = variableAt(variable);
  require(to.size() == from.size(), "the variable '{}' takes {} bytes", described.name,
          described.bytes());
  if (!offload || !described.isMutable()) {
    std::ranges::copy(from, to.begin());
    return;
  }
  offload->device->copy(to.data(), from.data(), from.size());
  offload->device->wait();
}

void Instance::readVariable(size_t index, std::span<std::byte> to) {
  copy(to, variable(index), index);
}
void Instance::writeVariable(size_t index, Bytes from) {
  copy(mutableVariable(index), from, index);
}

const std::byte *Instance::callersBuffer(const Pass &pass, Place place) const {
  const Entry &entry = executable.plan.entries[pass.entry];
  const bool isInput = place.space == schema::Space::Input;
  const TensorInfo &tensor = (isInput ? entry.inputs : entry.outputs)[place.index];
  const int64_t skipped = tensor.hasSamples ? entry.bytesOf(tensor, pass.firstSample) : 0;
  if (offload) {
    size_t number = isInput ? place.index : entry.inputs.size() + place.index;
    return offload->addressOf(pass.entry, number) + skipped;
  }
  const Bindings &bound = bindings[pass.entry];
  return (isInput ? bound.inputs : bound.outputs)[place.index].data() + skipped;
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
  }
  __builtin_unreachable();
}

std::byte *Instance::addressOf(const Pass &pass, Place place, const Layout &layout,
                               int64_t turn) const {
  int64_t elements = layout.offset + turn * place.turnStride;
  // The loader has checked that only the arena and the outputs are written.
  return const_cast<std::byte *>(baseOf(pass, place)) + elements * sizeOf(layout.type);
}

void Instance::run(size_t entry, Observer *observer) {
  checkOrder(entry);
  const std::vector<Entry> &entries = executable.plan.entries;
  const Entry &described = entries[entry];
  bool isResumed = entry + 1 < entries.size() && entries[entry + 1].resumes;
  if (described.writesBeyondState || described.resumes || isResumed)
    resumable.reset();
  if (offload) {
    offload->run(entry, boundSamples(entry), [&] { runPortions(entry, observer); }, !observer);
  } else {
    Crew::Shift shift(crew);
    FloatModeScope floatMode;
    runPortions(entry, observer);
  }
  if (isResumed)
    resumable = entry + 1;
  isInitialized = true;
}

void Instance::record(size_t entry) {
  if (offload)
    offload->record(entry, boundSamples(entry), [&] { runPortions(entry, nullptr); });
}

void Instance::wait() {
  if (offload)
    offload->wait();
}

void Instance::runPortions(size_t entry, Observer *observer) {
  const int64_t samples = boundSamples(entry);
  Pass pass{entry, 0, observer};
  for (const Portion &portion : entryAt(entry).portions)
    while (pass.firstSample + portion.samples <= samples) {
      runPortion(pass, portion.steps);
      pass.firstSample += portion.samples;
    }
}

void Instance::runPortion(const Pass &pass, Range steps) {
  const Entry &entry = executable.plan.entries[pass.entry];
  for (int64_t next = steps.begin; next < steps.end;) {
    if (std::optional<size_t> number = entry.steps[next].loop) {
      const Loop &loop = entry.loops[*number];
      runTeams(loop.lanes.size(), [&](int lane) { runLane(pass, loop.lanes[lane], loop.turns); });
      next = loop.lanes.back().end;
    } else {
      runStep(pass, next, /*turn=*/0);
      ++next;
    }
  }
}

void Instance::runLane(const Pass &pass, Range steps, int64_t turns) {
  const Entry &entry = executable.plan.entries[pass.entry];
  for (int64_t turn = 0; turn < turns; ++turn)
    for (int64_t index = steps.begin; index < steps.end; ++index)
      if (Range own = entry.steps[index].turns; own.contains(turn))
        runStep(pass, index, turn - own.begin);
}

void Instance::upload(const Pass &pass, const Step &step) {
  auto [first, end] = step.call.inputs[0].byteRange();
  offload->device->copy(addressOf(pass, step.outputs[0], step.call.outputs[0], /*turn=*/0),
                        executable.plan.weight(step.inputs[0].index) + first, end - first);
}

void Instance::runStep(const Pass &pass, size_t index, int64_t turn) {
  const Step &step = executable.plan.entries[pass.entry].steps[index];
  const Executable::Choice &choice = executable.choices[pass.entry][index];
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
    buffers.device->step = Offload::stepNumber(pass.entry, index);
  }
  if (pass.observer)
    pass.observer->before(index, buffers);
  try {
    choice.implementation->execute(buffers);
  } catch (const Error &error) {
    fail("node '{}': {}", step.name, error.what());
  }
  if (pass.observer)
    pass.observer->after(index, buffers);
}

} // namespace nncc
