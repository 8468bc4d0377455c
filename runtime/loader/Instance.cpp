#include "runtime/loader/Instance.h"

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
      extra(borrowOrAllocate(givenExtra, executable.extraBytes, ownExtra, "extra buffer")),
      carried(executable.plan, arena, offload ? offload->device.get() : nullptr) {
  for (const Entry &entry : executable.plan.entries) {
    bindings.push_back(
        {std::vector<Bytes>(entry.inputs.size()), std::vector<Bytes>(entry.outputs.size()),
         Shape(entry.inputs.size() + entry.outputs.size()), RunSizes(entry),
         Tasks(executable, bindings.size(), offload ? offload->device.get() : nullptr)});
    for (const schema::GroupT &group : entry.groups)
      lanes.resize(std::max<size_t>(lanes.size(), group.lanes));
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

void Instance::setShapes(size_t entry, const GivenShapes &shapes) {
  const Entry &described = entryAt(entry);
  for (const auto &[name, shape] : shapes)
    requireKnownInput(name, described.inputs);
  if (described.growth)
    carried.requireRoom(0);
  bindings[entry].sizes = RunSizes(described, shapes, carried.length());
}

void Instance::keepOutputs(int64_t tokens) {
  require(entryAt(0).runsInSlices(), "the plan gives all its outputs; compile it with --context");

  keptTokens = tokens == 0 ? maxElements : tokens;
  bindings[0].sizes.hasRun = false;
}

RunSizes &Instance::sizesForRun(size_t entry) {
  const Entry &described = entryAt(entry);
  RunSizes &sizes = bindings[entry].sizes;
  sizes.hasRun = false;
  if (!described.hasVaryingInputs())
    sizes.samples = boundSamples(entry);
  if (described.growth)
    sizes.values.set(described.growth->held, carried.length());
  if (described.runsInSlices()) {
    const schema::Slices &slices = *described.growth->slices;
    sizes.values.set(slices.wanted(), std::min(keptTokens, sizes.values.symbol(slices.tokens())));
  }
  return sizes;
}

Shape Instance::outputShape(size_t entry, size_t index) {
  require(index < entryAt(entry).outputs.size(), "the plan has no output {}", index);
  const bool isStale = entryAt(entry).growth && !bindings[entry].sizes.hasRun;
  return (isStale ? sizesForRun(entry) : bindings[entry].sizes)
      .shapeOf(entryAt(entry).outputs[index]);
}

static void checkBuffer(const Entry &entry, const std::vector<TensorInfo> &tensors, size_t index,
                        Bytes data, const char *role) {
  require(index < tensors.size(), "the plan has no {} {}", role, index);
  const TensorInfo &tensor = tensors[index];
  size_t most = tensor.bytes(), each = entry.bytesOf(tensor, 1);
  bool holdsFewerSamples = each <= data.size() && data.size() < most && data.size() % each == 0;
  // Sizes that vary are checked when they are final, at the run.
  if (data.size() != most && !holdsFewerSamples && tensor.sizes.empty())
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
  const int64_t bytes = std::ssize(bindings[entry].inputs[input - described.inputs.begin()]);
  // An input that is not bound yet is reported as that.
  return std::max<int64_t>(floorDiv(bytes, described.bytesOf(*input, 1)), 1);
}

void Instance::checkBindings(size_t entry) {
  const Entry &described = entryAt(entry);
  const std::vector<Bytes> &in = bindings[entry].inputs, &out = bindings[entry].outputs;
  RunSizes &sizes = sizesForRun(entry);
  if (described.growth)
    carried.requireRoom(0);
  auto check = [&](const TensorInfo &tensor, const Bytes &data, bool mayBeLarger) {
    const int64_t needed = sizes.bytesOf(tensor), spare = std::ssize(data) - needed;
    require(!data.empty() || needed == 0, "'{}' is not bound to a buffer", tensor.name);
    if (spare < 0 || (spare > 0 && !mayBeLarger)) {
      require(described.varies(),
              "the buffer of '{}' is not for {} samples, as the first input's is", tensor.name,
              sizes.samples);
      fail("the buffer of '{}' has {} bytes, but its shape of {} takes {}; {}", tensor.name,
           data.size(), formatShape(sizes.shapeOf(tensor)), needed,
           mayBeLarger && described.hasTokens(tensor) ? "bind a larger one, or keep fewer outputs"
                                                      : "set the inputs' shapes first");
    }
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

} // namespace nncc
