#include "compiler/PlanWriter.h"

#include "compiler/Savings.h"
#include "dialects/nn/Variables.h"
#include "passes/cost/Cost.h"
#include "passes/memory/Storage.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/core/Checksum.h"
#include "runtime/core/Copy.h"
#include "runtime/core/Range.h"

#include <cstring>

namespace nncc {

template <typename T>
static T &append(std::vector<std::unique_ptr<T>> &list) {
  return *list.emplace_back(std::make_unique<T>());
}

static void describeTensor(schema::TensorT &tensor, FuncOp function, Value buffer, std::string name,
                           mlir::DictionaryAttr attributes) {
  tensor.name = std::move(name);
  tensor.type = static_cast<uint8_t>(plan::layoutOf(buffer).type);
  tensor.shape = plan::layoutOf(buffer).shape;
  tensor.has_samples = attributes && attributes.contains(plan::PlanDialect::hasSamplesAttribute);
  if (tensor.has_samples)
    tensor.shape[0] = tensor.shape[0] / plan::samplesOf(function) * plan::batchOf(function);
}

static std::unique_ptr<schema::OperandT> describeOperand(const Layout &layout, schema::Space space,
                                                         uint32_t index = 0) {
  auto operand = std::make_unique<schema::OperandT>();
  operand->space = space;
  operand->index = index;
  operand->type = static_cast<uint8_t>(layout.type);
  operand->shape = layout.shape;
  operand->strides = layout.strides;
  operand->offset = layout.offset;
  if (const auto &packing = layout.packing) {
    operand->packing = std::make_unique<schema::PackingT>();
    *operand->packing = {
        {}, packing->shape, packing->strides, packing->blockAxes, packing->blockSizes};
  }
  return operand;
}

/// The part of `allocations` that falls in some of a function's calls, from `firstCall` on.
/// `starts` has the entry point's first step for each of those, and then the end of the last.
static void describeAllocations(schema::EntryT &entry, ArrayRef<Allocation> allocations,
                                int64_t firstCall, ArrayRef<uint32_t> starts) {
  for (const Allocation &allocation : allocations) {
    Range calls =
        Range{allocation.firstStep - firstCall, allocation.lastStep + 1 - firstCall}.within(
            {0, std::ssize(starts) - 1});
    if (calls.size() > 0)
      append(entry.allocations) = {{},
                                   allocation.name,
                                   allocation.offset,
                                   allocation.bytes,
                                   starts[calls.begin],
                                   starts[calls.end] - 1};
  }
}

schema::StepT &PlanWriter::addCall(schema::EntryT &entry, const Call &call, std::string name,
                                   int workers) {
  schema::StepT &step = append(entry.steps);
  step.name = std::move(name);
  step.kernel = call.kernel;
  step.microseconds = predictMicroseconds(call, target);
  for (const auto &[key, value] : call.attributes)
    append(step.attributes) = {{}, key, value.integers, value.floats};
  step.workers = std::cmp_less(workers, stored.threads) ? workers : 0;
  stored.format_version = std::max(stored.format_version, formatVersionFor(step, call));
  return step;
}

int64_t arenaBytes(mlir::ModuleOp module) {
  int64_t bytes = 0;
  for (FuncOp function : module.getOps<FuncOp>())
    bytes = std::max(bytes, plan::arenaBytes(function));
  return bytes;
}

PlanWriter::PlanWriter(mlir::ModuleOp module, const Target &target) : target(target) {
  stored.allows_tf32 = target.precision == Precision::Tf32;
  stored.allows_bf16 = target.precision == Precision::Bf16;
  stored.format_version = stored.allows_bf16 ? 2 : 1;
  stored.backend = static_cast<uint8_t>(target.backend);
  stored.isa = target.backend == Backend::Cpu ? nameOf(target.isa) : "";
  stored.threads = target.workers;
  stored.arena_bytes = arenaBytes(module);
  for (FuncOp function : module.getOps<FuncOp>())
    addEntries(function);
  addVariables(module);
  for (const auto &[stage, bytes] : savingsOf(module))
    append(stored.stages) = {{}, stage, bytes};
  schema::FinishSizePrefixedPlanBuffer(header, schema::Plan::Pack(header, &stored));
}

void PlanWriter::addVariables(mlir::ModuleOp module) {
  static_assert(static_cast<int>(nn::Role::Seed) == static_cast<int>(schema::Role::Seed));
  nn::StateLayout state(module);
  stored.state_bytes = state.bytes;
  for (nn::VariableOp op : module.getOps<nn::VariableOp>()) {
    mlir::ShapedType type = op.getInitial().getShapedType();
    Layout layout = Layout::rowMajor(*toElementType(type.getElementType()), type.getShape());
    if (!op.getFixed())
      layout.offset = state.offsetOf(op.getName(), type) / sizeOf(layout.type);
    schema::VariableT &variable = append(stored.variables);
    variable.name = op.getName();
    variable.role = static_cast<schema::Role>(nn::roleOf(op));
    variable.place = op.getFixed() ? describeOperand(layout, schema::Space::Weights,
                                                     segmentFor(op.getInitial(), layout))
                                   : describeOperand(layout, schema::Space::Arena);
  }
}

void PlanWriter::addEntries(FuncOp function) {
  std::vector<Allocation> allocations = findAllocations(function);
  ValueRange outputs = function.front().getTerminator()->getOperands();
  schema::EntryT *entry = plan::isRemainder(function) && !stored.entries.empty()
                              ? stored.entries.back().get()
                              : &append(stored.entries);
  SmallVector<uint32_t> starts;
  int64_t firstCall = 0;
  firstOutput = 0;
  auto finishEntry = [&](StringRef name, size_t inputCount, size_t outputCount) {
    starts.push_back(entry->steps.size());
    describeAllocations(*entry, allocations, firstCall, starts);
    firstCall += std::exchange(starts, {}).size() - 1;
    if (plan::batchOf(function) > 1) {
      entry->batch = plan::batchOf(function);
      entry->portions.emplace_back(plan::samplesOf(function), entry->steps.size());
    }
    if (!entry->name.empty())
      return;
    entry->name = name;
    for (size_t i = 0; i < inputCount; ++i)
      describeTensor(append(entry->inputs), function, function.getArgument(i),
                     inputName(function, i), function.getArgAttrDict(i));
    for (; firstOutput < outputCount; ++firstOutput)
      describeTensor(append(entry->outputs), function, outputs[firstOutput],
                     outputName(function, firstOutput), function.getResultAttrDict(firstOutput));
  };
  StringRef name = function.getName();
  for (Operation &op : function.getOps()) {
    if (auto call = dyn_cast<plan::CallOp>(op)) {
      starts.push_back(entry->steps.size());
      if (call.isGroup())
        addLoop(*entry, call);
      else
        addStep(*entry, call);
    }
    if (auto pause = dyn_cast<plan::PauseOp>(op)) {
      finishEntry(std::exchange(name, pause.getNext()), pause.getInputs(), pause.getOutputs());
      entry = &append(stored.entries);
      entry->resumes = true;
    }
  }
  finishEntry(name, function.getNumArguments(), outputs.size());
}

void PlanWriter::addStep(schema::EntryT &entry, plan::CallOp op) {
  schema::StepT &step =
      addCall(entry, op.getCall(), labelOf(op), op.getWorkersAmong(stored.threads));
  step.scratch_offset = op.getScratchOffset();
  step.scratch_bytes = alignUp(op.getScratch());
  step.recomputes = op.getRecomputes();
  for (Value input : op.getInputs())
    step.inputs.push_back(describe(input, plan::layoutOf(input)));
  for (Value result : op.getResults())
    step.outputs.push_back(describe(result, plan::layoutOf(result)));
}

void PlanWriter::addLoop(schema::EntryT &entry, plan::CallOp group) {
  auto bands = llvm::to_vector(group.getBody().getOps<plan::BandOp>());
  const size_t lanes = bands.back().getLane() + 1;
  // Several lanes have one worker each, which needs no saying.
  const int workers = lanes > 1 ? stored.threads : group.getWorkersAmong(stored.threads);
  schema::LoopT &loop = append(entry.loops);
  loop.first_step = entry.steps.size();
  loop.lane_ends.resize(lanes);
  for (plan::BandOp band : bands) {
    schema::StepT &step = addCall(entry, band.getCall(), labelOf(band), workers);
    step.scratch_offset = group.getScratchOffset() + band.getScratchOffset();
    step.scratch_bytes = band.getScratch();
    step.recomputes = group.getRecomputes();
    step.first_turn = band.getFirstTurn();
    step.turns = band.getTurns();
    step.microseconds *= step.turns;
    const unsigned result = band.getBuffers().size() - 1;
    for (unsigned input = 0; input < result; ++input)
      step.inputs.push_back(describePart(band, input));
    step.outputs.push_back(describePart(band, result));
    loop.lane_ends[band.getLane()] = entry.steps.size();
  }
}

std::unique_ptr<schema::OperandT> PlanWriter::describePart(plan::BandOp band, unsigned buffer) {
  plan::CallOp group = band.getParentOp();
  Layout part = band.getPart(buffer);
  if (band.getInScratch()[buffer]) {
    part.offset += group.getScratchOffset() / sizeOf(part.type);
    return describeOperand(part, schema::Space::Arena);
  }
  auto operand = describe(group.getOuterBuffer(band.getBuffers()[buffer]), part);
  operand->turn_stride = band.getTurnStrides()[buffer];
  return operand;
}

std::unique_ptr<schema::OperandT> PlanWriter::describe(Value value, Layout layout) {
  using enum schema::Space;
  Value root = plan::rootOf(value);
  if (auto argument = dyn_cast<mlir::BlockArgument>(root))
    return describeOperand(layout, Input, argument.getArgNumber());
  if (auto weight = root.getDefiningOp<plan::WeightOp>())
    return describeOperand(layout, Weights, segmentFor(weight.getValue(), plan::layoutOf(root)));
  auto call = root.getDefiningOp<plan::CallOp>();
  unsigned result = cast<mlir::OpResult>(root).getResultNumber();
  if (call && call.getOutputNumber(result))
    return describeOperand(layout, Output, *call.getOutputNumber(result) - firstOutput);
  int64_t start =
      call ? *call.getArenaOffset(result) : root.getDefiningOp<plan::VariableOp>().getOffset();
  layout.offset += start / sizeOf(layout.type);
  return describeOperand(layout, Arena);
}

uint32_t PlanWriter::segmentFor(mlir::ElementsAttr value, const Layout &layout) {
  Weight weight{nn::toArray(value), layout.packing};
  std::span<const std::byte> bytes = weight.array.bytes();
  constexpr size_t sampled = 4096;
  uint64_t hash =
      Checksum().add(bytes.first(std::min(bytes.size(), sampled))).value() + bytes.size();
  for (auto [ignored, segment] : llvm::make_range(segmentsByHash.equal_range(hash))) {
    const Weight &known = weights[segment];
    if (known.packing == weight.packing && known.array.type == weight.array.type &&
        known.array.bytes().size() == bytes.size() &&
        (known.array.data == bytes.data() ||
         std::memcmp(known.array.data, bytes.data(), bytes.size()) == 0))
      return segment;
  }
  stored.segments.emplace_back(stored.weight_bytes, layout.byteRange().second);
  stored.weight_bytes += alignUp(layout.byteRange().second);
  weights.push_back(std::move(weight));
  return segmentsByHash.emplace(hash, weights.size() - 1)->second;
}

int64_t PlanWriter::fileBytes() const {
  return alignUp(header.GetSize()) + stored.weight_bytes + 2 * sizeof(uint64_t);
}

void PlanWriter::write(llvm::function_ref<void(std::span<const std::byte>)> sink) const {
  Checksum ofHeader, ofWeights;
  auto writeAligned = [&](std::span<const std::byte> bytes, Checksum &checksum) {
    static constexpr std::byte zeros[alignment] = {};
    for (std::span<const std::byte> part : {bytes, {zeros, alignUp(bytes.size()) - bytes.size()}}) {
      sink(part);
      checksum.add(part);
    }
  };

  writeAligned(std::as_bytes(std::span(header.GetBufferPointer(), header.GetSize())), ofHeader);
  // Packing one weight at a time keeps a second copy of them all out of memory.
  for (auto [weight, segment] : llvm::zip(weights, stored.segments)) {
    if (!weight.packing) {
      writeAligned(weight.array.bytes(), ofWeights);
      continue;
    }
    AlignedBuffer packed(segment.bytes());
    repack(weight.array.type, weight.array.data, Packing::rowMajor(weight.packing->shape),
           packed.data(), *weight.packing);
    writeAligned({packed.data(), static_cast<size_t>(segment.bytes())}, ofWeights);
  }
  const uint64_t sums[] = {ofHeader.value(), ofWeights.value()};
  sink(std::as_bytes(std::span(sums)));
}

} // namespace nncc
