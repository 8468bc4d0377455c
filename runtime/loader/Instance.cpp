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
      inputs.reserve(step.inputs.size());
      outputs.reserve(step.outputs.size());
    }
  }
  executable.prepare(extra);
}

const Entry &Instance::entryAt(size_t entry) const {
  require(entry < bindings.size(), "the plan has no entry point {}", entry);
  return executable.plan.entries[entry];
}

static void bindTensor(const std::vector<TensorInfo> &tensors, std::vector<Bytes> &bound,
                       size_t index, Bytes data, const char *role) {
  require(index < tensors.size(), "the plan has no {} {}", role, index);
  const TensorInfo &tensor = tensors[index];
  require(data.size() == static_cast<size_t>(tensor.bytes()), "the {} '{}' takes {} bytes, got {}",
          role, tensor.name, tensor.bytes(), data.size());
  require((data.data() || data.empty()) &&
              reinterpret_cast<uintptr_t>(data.data()) % sizeOf(tensor.type) == 0,
          "the buffer for the {} '{}' is null or misaligned", role, tensor.name);
  bound[index] = data;
}

void Instance::bindInput(size_t entry, size_t index, Bytes data) {
  const Entry &described = entryAt(entry);
  bindTensor(described.inputs, bindings[entry].inputs, index, data, "input");
}

void Instance::bindOutput(size_t entry, size_t index, std::span<std::byte> data) {
  const Entry &described = entryAt(entry);
  bindTensor(described.outputs, bindings[entry].outputs, index, data, "output");
}

static bool overlap(Bytes a, Bytes b) {
  return std::max(a.data(), b.data(), std::less{}) <
         std::min(a.data() + a.size(), b.data() + b.size(), std::less{});
}

void Instance::checkBindings(size_t entry) const {
  const Entry &described = entryAt(entry);
  const auto &[in, out] = bindings[entry];
  auto check = [&](const TensorInfo &tensor, const Bytes &data) {
    require(std::ssize(data) == tensor.bytes(), "'{}' is not bound to a buffer", tensor.name);
    require(!overlap(data, Bytes(arena, executable.plan.arenaBytes)),
            "the buffer of '{}' overlaps the arena", tensor.name);
    for (size_t i = 0; i < out.size(); ++i)
      require(&out[i] == &data || !overlap(data, out[i]), "the buffers of '{}' and '{}' overlap",
              tensor.name, described.outputs[i].name);
  };
  for (size_t i = 0; i < in.size(); ++i)
    check(described.inputs[i], in[i]);
  for (size_t i = 0; i < out.size(); ++i)
    check(described.outputs[i], out[i]);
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

std::byte *Instance::addressOf(const Bindings &bound, Place place, const Layout &layout) const {
  using enum schema::Space;
  const std::byte *base = place.space == Arena     ? arena
                          : place.space == Weights ? executable.plan.weight(place.index)
                          : place.space == Input   ? bound.inputs[place.index].data()
                                                   : bound.outputs[place.index].data();
  // The loader has checked that only the arena and the outputs are written.
  return const_cast<std::byte *>(base) + layout.offset * sizeOf(layout.type);
}

Buffers Instance::buffersFor(const Step &step, const Executable::Choice &choice,
                             const Bindings &bound) {
  inputs.clear();
  outputs.clear();
  for (size_t i = 0; i < step.inputs.size(); ++i)
    inputs.push_back(addressOf(bound, step.inputs[i], step.call.inputs[i]));
  for (size_t i = 0; i < step.outputs.size(); ++i)
    outputs.push_back(addressOf(bound, step.outputs[i], step.call.outputs[i]));
  if (choice.weight)
    inputs[1] = extra + *choice.weight;
  return {inputs, outputs, choice.scratch ? extra + *choice.scratch : arena + step.scratchOffset};
}

void Instance::run(size_t entry, Observer *observer) {
  checkOrder(entry);
  const std::vector<Entry> &entries = executable.plan.entries;
  const Entry &described = entries[entry];
  bool isResumed = entry + 1 < entries.size() && entries[entry + 1].resumes;
  if (described.writesBeyondState || described.resumes || isResumed)
    resumable.reset();
  runSteps(entry, observer);
  if (isResumed)
    resumable = entry + 1;
  isInitialized = true;
}

void Instance::runSteps(size_t entry, Observer *observer) {
  WorkerScope workers(executable.threads);
  FloatModeScope floatMode;
  const std::vector<Step> &steps = executable.plan.entries[entry].steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Executable::Choice &choice = executable.choices[entry][i];
    Buffers buffers = buffersFor(steps[i], choice, bindings[entry]);
    if (observer)
      observer->before(i, buffers);
    try {
      choice.implementation->run(buffers);
    } catch (const Error &error) {
      fail("node '{}': {}", steps[i].name, error.what());
    }
    if (observer)
      observer->after(i, buffers);
  }
}

} // namespace nncc
