#include "runtime/loader/Instance.h"

#include "runtime/backends/Workers.h"

namespace nncc {

using Bytes = std::span<const std::byte>;

static std::byte *borrowOrAllocate(std::span<std::byte> given, int64_t needed, AlignedBuffer &own,
                                   const char *role) {
  if (!given.data()) {
    own = AlignedBuffer(needed);
    return own.data();
  }
  require(given.size() >= static_cast<size_t>(needed), "the {} has {} bytes, but the plan needs {}",
          role, given.size(), needed);
  require(reinterpret_cast<uintptr_t>(given.data()) % alignment == 0,
          "the {} must be aligned to {} bytes", role, alignment);
  return given.data();
}

Instance::Instance(Executable &executable, std::span<std::byte> givenArena,
                   std::span<std::byte> givenExtra)
    : executable(executable),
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
  executable.prepare(extra);
}

const Entry &Instance::entryAt(size_t entry) const {
  require(entry < bindings.size(), "the plan has no entry point {}", entry);
  return executable.plan.entries[entry];
}

static void bindTensor(const Entry &entry, const std::vector<TensorInfo> &tensors,
                       std::vector<Bytes> &bound, size_t index, Bytes data, const char *role) {
  require(index < tensors.size(), "the plan has no {} {}", role, index);
  const TensorInfo &tensor = tensors[index];
  size_t most = tensor.bytes(), each = entry.bytesOf(tensor, 1);
  if (data.size() != most && (data.size() < each || data.size() > most || data.size() % each != 0))
    fail("the {} '{}' takes {} bytes{}, got {}", role, tensor.name, most,
         tensor.hasSamples ? text(", or {} for each of fewer samples", each) : "", data.size());
  require((data.data() || data.empty()) &&
              reinterpret_cast<uintptr_t>(data.data()) % sizeOf(tensor.type) == 0,
          "the buffer for the {} '{}' is null or misaligned", role, tensor.name);
  bound[index] = data;
}

void Instance::bindInput(size_t entry, size_t index, Bytes data) {
  const Entry &described = entryAt(entry);
  bindTensor(described, described.inputs, bindings[entry].inputs, index, data, "input");
}

void Instance::bindOutput(size_t entry, size_t index, std::span<std::byte> data) {
  const Entry &described = entryAt(entry);
  bindTensor(described, described.outputs, bindings[entry].outputs, index, data, "output");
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
            "the buffer of '{}' is not for {} samples, as the first input's is", tensor.name, samples);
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

std::byte *Instance::addressOf(const Pass &pass, Place place, const Layout &layout,
                               int64_t turn) const {
  using enum schema::Space;
  const Entry &entry = executable.plan.entries[pass.entry];
  auto inCallers = [&](const std::vector<TensorInfo> &tensors, const std::vector<Bytes> &bound) {
    const TensorInfo &tensor = tensors[place.index];
    return bound[place.index].data() +
           (tensor.hasSamples ? entry.bytesOf(tensor, pass.firstSample) : 0);
  };
  const std::byte *base = place.space == Arena     ? arena
                          : place.space == Weights ? executable.plan.weight(place.index)
                          : place.space == Input
                              ? inCallers(entry.inputs, bindings[pass.entry].inputs)
                              : inCallers(entry.outputs, bindings[pass.entry].outputs);
  // The loader has checked that only the arena and the outputs are written.
  return const_cast<std::byte *>(base) + (layout.offset + turn * place.turnStride) * sizeOf(layout.type);
}

void Instance::run(size_t entry, Observer *observer) {
  checkOrder(entry);
  const std::vector<Entry> &entries = executable.plan.entries;
  const Entry &described = entries[entry];
  bool isResumed = entry + 1 < entries.size() && entries[entry + 1].resumes;
  if (described.writesBeyondState || described.resumes || isResumed)
    resumable.reset();
  WorkerScope workers(executable.threads);
  FloatModeScope floatMode;
  Pass pass{entry, 0, observer};
  for (int64_t samples = boundSamples(entry); const Portion &portion : described.portions)
    for (; pass.firstSample + portion.samples <= samples; pass.firstSample += portion.samples)
      runPortion(pass, portion.steps);
  if (isResumed)
    resumable = entry + 1;
  isInitialized = true;
}

void Instance::runPortion(const Pass &pass, Range steps) {
  const Entry &entry = executable.plan.entries[pass.entry];
  for (int64_t next = steps.begin; next < steps.end;) {
    std::optional<size_t> number = entry.steps[next].loop;
    if (!number) {
      runStep(pass, next++, 0);
      continue;
    }
    const Loop &loop = entry.loops[*number];
    runTeams(loop.lanes.size(), [&](int lane) {
      for (int64_t turn = 0; turn < loop.turns; ++turn)
        for (int64_t index = loop.lanes[lane].begin; index < loop.lanes[lane].end; ++index)
          if (Range turns = entry.steps[index].turns; turns.contains(turn))
            runStep(pass, index, turn - turns.begin);
    });
    next = loop.lanes.back().end;
  }
}

void Instance::runStep(const Pass &pass, size_t index, int64_t turn) {
  const Step &step = executable.plan.entries[pass.entry].steps[index];
  const Executable::Choice &choice = executable.choices[pass.entry][index];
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
  if (pass.observer)
    pass.observer->before(index, buffers);
  try {
    choice.implementation->run(buffers);
  } catch (const Error &error) {
    fail("node '{}': {}", step.name, error.what());
  }
  if (pass.observer)
    pass.observer->after(index, buffers);
}

} // namespace nncc
