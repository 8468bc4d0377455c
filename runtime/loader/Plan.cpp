#include "runtime/loader/Plan.h"

#include "runtime/core/Checksum.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/loader/Container.h"

#include <utility>

namespace nncc {

static ElementType readType(uint8_t number) {
  require(number <= static_cast<uint8_t>(lastElementType), "unknown element type {}", number);
  return static_cast<ElementType>(number);
}

/// Of a tensor that the caller sees.
static ElementType readPublicType(uint8_t number) {
  require(!isNarrowFloat(readType(number)), "only a step's operands can be {}",
          nameOf(readType(number)));
  return readType(number);
}

static Precision readPrecision(const schema::PlanT &stored) {
  if (!stored.allows_bf16)
    return stored.allows_tf32 ? Precision::Tf32 : Precision::F32;
  require(stored.format_version >= 2, "bfloat16 needs format 2, but the plan says {}",
          stored.format_version);
  return Precision::Bf16;
}

static Layout readLayout(const schema::OperandT &operand) {
  require(operand.strides.size() == operand.shape.size(), "an operand lacks strides");
  Layout layout{readType(operand.type), operand.shape, operand.strides, operand.offset, {}};
  if (const auto &packing = operand.packing)
    layout.packing = {packing->shape, packing->strides, packing->block_axes, packing->block_sizes};
  return layout;
}

static void readOperands(const std::vector<std::unique_ptr<schema::OperandT>> &operands, Step &step,
                         std::vector<Layout> &layouts, std::vector<Place> &places) {
  for (const auto &operand : operands) {
    if (!operand->sizes.empty())
      step.operandSizes[step.inputs.size() + step.outputs.size()] = operand->sizes;
    layouts.push_back(readLayout(*operand));
    places.push_back({operand->space, operand->index, operand->turn_stride});
  }
}

uint32_t formatVersionFor(const schema::StepT &step, const Call &call) {
  return std::max<uint32_t>(formatVersionFor(call), step.workers > 0 ? 2 : 1);
}

static Step readStep(const Plan &plan, const schema::StepT &stored) {
  require(std::cmp_less_equal(stored.workers, plan.threads), "it has more workers than the plan");
  require(stored.microseconds >= 0 && std::isfinite(stored.microseconds),
          "its predicted time is not a time");
  require(stored.turns >= 1 && int64_t{stored.first_turn} + stored.turns <= maxTurns,
          "it has too many turns, or none");
  Step step;
  step.turns = {stored.first_turn, stored.first_turn + stored.turns};
  step.workers = stored.workers > 0 ? static_cast<int>(stored.workers) : plan.threads;
  step.name = stored.name;
  step.call.kernel = stored.kernel;
  step.scratchOffset = stored.scratch_offset;
  step.scratchBytes = stored.scratch_bytes;
  step.recomputes = stored.recomputes;
  step.microseconds = stored.microseconds;
  readOperands(stored.inputs, step, step.call.inputs, step.inputs);
  readOperands(stored.outputs, step, step.call.outputs, step.outputs);
  for (const auto &attribute : stored.attributes) {
    step.call.attributes[attribute->name] = {attribute->integers, attribute->floats};
    if (!attribute->sizes.empty())
      step.attributeSizes[attribute->name] = attribute->sizes;
  }
  step.call.constantWeight = step.inputs.size() > 1 && step.call.inputs[1].packing;
  uint32_t needed = formatVersionFor(stored, step.call);
  require(needed <= plan.version, "it needs format {}, but the plan says {}", needed, plan.version);
  return step;
}

static std::vector<TensorInfo>
readTensors(const std::vector<std::unique_ptr<schema::TensorT>> &stored) {
  std::vector<TensorInfo> tensors;
  for (const auto &tensor : stored) {
    elementCount(tensor->shape);
    tensors.push_back({tensor->name, readPublicType(tensor->type), tensor->shape,
                       tensor->has_samples, tensor->sizes});
  }
  return tensors;
}

static Variable readVariable(const schema::VariableT &stored) {
  try {
    require(stored.role <= schema::Role::MAX, "its role is unknown");
    require(stored.place != nullptr, "it has no place");
    Layout layout = readLayout(*stored.place);
    elementCount(layout.shape);
    require(!layout.packing && layout.isRowMajor(), "it is not row-major");
    const bool isState = stored.role == schema::Role::State, grows = stored.growing_axis != -1;
    require(!grows || (isState && static_cast<size_t>(stored.growing_axis) < layout.rank()),
            "it cannot grow along axis {}", stored.growing_axis);
    const bool isHalved = isState && layout.type == ElementType::F16;
    return {
        {stored.name, isHalved ? layout.type : readPublicType(stored.place->type), layout.shape},
        stored.role,
        {stored.place->space, stored.place->index},
        checkedMul(layout.offset, sizeOf(layout.type)),
        grows ? std::optional<size_t>(stored.growing_axis) : std::nullopt};
  } catch (const Error &error) {
    fail("the variable '{}' is invalid: {}", stored.name, error.what());
  }
}

static bool writesBeyondState(const Plan &plan, const Step &step) {
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    auto [first, end] = step.call.outputs[i].byteRange();
    if (step.outputs[i].space == schema::Space::Arena && end > std::max(first, plan.stateBytes))
      return true;
  }
  return step.scratchBytes > 0 || step.loop;
}

static void blamingStep(const std::string &name, auto body) {
  try {
    body();
  } catch (const Error &error) {
    fail("step '{}' is invalid: {}", name, error.what());
  }
}

static bool isSound(const schema::AllocationT &allocation, const Plan &plan, const Entry &entry) {
  bool hasSteps =
      allocation.first_step <= allocation.last_step && allocation.last_step < entry.steps.size();
  int64_t lowest = allocation.bytes > 0 ? plan.stateBytes : 0;
  bool liesInArena = allocation.offset >= lowest && allocation.bytes >= 0 &&
                     allocation.bytes <= plan.arenaBytes - allocation.offset;
  return hasSteps && liesInArena;
}

static Entry readEntry(const Plan &plan, const schema::EntryT &stored) {
  Entry entry;
  entry.name = stored.name;
  entry.inputs = readTensors(stored.inputs);
  entry.outputs = readTensors(stored.outputs);
  entry.resumes = stored.resumes;
  require(!entry.resumes || !plan.entries.empty(), "the entry point '{}' has nothing to resume",
          entry.name);
  for (const auto &step : stored.steps)
    blamingStep(step->name, [&] { entry.steps.push_back(readStep(plan, *step)); });
  readLoops(plan, entry, stored);
  readSizes(plan, entry, stored);
  for (const Step &step : entry.steps) {
    blamingStep(step.name, [&] { verifyStep(plan, entry, step); });
    entry.writesBeyondState |= writesBeyondState(plan, step);
  }
  for (const Loop &loop : entry.loops)
    verifyLanes(entry.steps, loop);
  for (const auto &allocation : stored.allocations) {
    require(isSound(*allocation, plan, entry), "the allocation '{}' is invalid", allocation->name);
    entry.allocations.push_back(*allocation);
  }
  return entry;
}

void Plan::read(std::span<const std::byte> bytes) {
  Container container(bytes);
  weights = container.weights.data();
  weightChecksum = container.weightChecksum;
  read(*std::unique_ptr<schema::PlanT>(container.root->UnPack()));
}

void Plan::verifyWeights() const {
  require(Checksum().add(allWeights()).value() == weightChecksum,
          "the plan's weights are damaged; copy or compile it again");
}

void Plan::read(const schema::PlanT &stored) {
  require(isAvailable(static_cast<Backend>(stored.backend)),
          "it is for a backend that this runtime lacks; compile it with another --target");
  const uint32_t mostThreads =
      static_cast<Backend>(stored.backend) == Backend::Cuda ? 1 : maxThreads;
  bool hasThreads = stored.threads >= 1 && stored.threads <= mostThreads;
  bool holdsState = stored.state_bytes >= 0 && stored.state_bytes <= stored.arena_bytes;
  require(hasThreads && holdsState && !stored.entries.empty(), "its header is invalid");
  require(stored.arena_bytes <= maxElements, "an arena of {} bytes is beyond any machine",
          stored.arena_bytes);
  version = stored.format_version;
  backend = static_cast<Backend>(stored.backend);
  isa = stored.isa;
  threads = stored.threads;
  precision = readPrecision(stored);
  arenaBytes = stored.arena_bytes;
  weightBytes = stored.weight_bytes;
  stateBytes = stored.state_bytes;
  sourceChecksum = stored.source_checksum;
  for (const schema::Segment &segment : stored.segments) {
    bool startsInFile = segment.offset() >= 0 && segment.offset() % alignment == 0;
    require(startsInFile && segment.bytes() >= 0 &&
                segment.bytes() <= weightBytes - segment.offset(),
            "a weight lies outside the file");
    segments.push_back(segment);
  }
  for (const auto &variable : stored.variables)
    variables.push_back(readVariable(*variable));
  verifyVariables(*this);
  for (const auto &stage : stored.stages)
    stages.push_back(*stage);
  for (const auto &property : stored.metadata)
    metadata.push_back(*property);
  prefersMemory = stored.prefers_memory;
  for (const auto &entry : stored.entries)
    entries.push_back(readEntry(*this, *entry));
  require(!keepsState() ||
              (entries.size() == 1 && entries[0].growth.has_value() == (stateCapacity() > 0)),
          "its state does not suit its entry points");
  require(stateBytes == 0 || keepsState() || findEntry(initEntryName),
          "it has state, but no entry point '{}'", initEntryName);
}

int64_t Plan::stateCapacity() const {
  for (const Variable &variable : variables)
    if (variable.growingAxis)
      return variable.shape[*variable.growingAxis];
  return 0;
}

bool Entry::hasTokens(const TensorInfo &tensor) const {
  if (!runsInSlices() || tensor.sizes.size() < 2)
    return false;
  const std::optional<size_t> symbol = table.symbolAt(tensor.sizes[1]);
  return symbol == growth->slices->tokens() || symbol == growth->slices->wanted();
}

template <typename Named>
static std::optional<size_t> findByName(const std::vector<Named> &all, std::string_view name) {
  auto found = std::ranges::find(all, name, &Named::name);
  return found == all.end() ? std::nullopt : std::optional<size_t>(found - all.begin());
}

std::optional<size_t> Plan::findEntry(std::string_view name) const {
  return findByName(entries, name);
}

std::optional<size_t> Plan::findVariable(std::string_view name) const {
  return findByName(variables, name);
}

Plan::Plan(const std::string &path) : file(path) {
  try {
    read(file->bytes());
  } catch (const Error &error) {
    fail("cannot load '{}': {}", path, error.what());
  }
}

Plan::Plan(std::span<const std::byte> bytes) {
  try {
    read(bytes);
  } catch (const Error &error) {
    fail("cannot load the plan: {}", error.what());
  }
}

} // namespace nncc
