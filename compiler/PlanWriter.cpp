#include "compiler/PlanWriter.h"

#include "compiler/Savings.h"
#include "compiler/import/Importer.h"
#include "dialects/nn/Growth.h"
#include "dialects/nn/Variables.h"
#include "passes/memory/Storage.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/core/Checksum.h"
#include "runtime/core/Copy.h"
#include "runtime/core/Range.h"

#include <cstring>

namespace nncc {

static void describeTensor(schema::TensorT &tensor, FuncOp function, Value buffer, std::string name,
                           mlir::DictionaryAttr attributes, SizeWriter &sizes) {
  Sizes shape = plan::sizedLayoutOf(buffer).shape;
  if (const std::optional<nn::Growth> growth = nn::Growth::of(function);
      growth && growth->fresh && shape.size() > 1) {
    if (attributes && attributes.contains(nn::NNDialect::tokensAttribute))
      shape[1] = Size::of(growth->tokens());
    else if (shape[1] == Size::of(growth->kept()))
      shape[1] = Size::of(growth->wanted());
  }
  tensor.name = std::move(name);
  tensor.type = static_cast<uint8_t>(plan::layoutOf(buffer).type);
  tensor.has_samples = attributes && attributes.contains(plan::PlanDialect::hasSamplesAttribute);
  if (tensor.has_samples)
    shape[0] = shape[0].fixed() / plan::samplesOf(function) * plan::batchOf(function);
  tensor.shape = shape.most();
  tensor.sizes = sizes.numbersOf(shape);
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

int64_t arenaBytes(mlir::ModuleOp module) {
  int64_t bytes = 0;
  for (FuncOp function : module.getOps<FuncOp>())
    bytes = std::max(bytes, plan::arenaBytes(function));
  return bytes;
}

PlanWriter::PlanWriter(mlir::ModuleOp module, const Target &target, bool prefersMemory)
    : target(target) {
  stored.allows_tf32 = target.precision == Precision::Tf32;
  stored.allows_bf16 = target.precision == Precision::Bf16;
  stored.format_version = stored.allows_bf16 ? 2 : 1;
  stored.backend = static_cast<uint8_t>(target.backend);
  stored.isa = target.backend == Backend::Cpu ? nameOf(target.isa) : "";
  stored.threads = target.workers;
  stored.arena_bytes = arenaBytes(module);
  for (FuncOp function : module.getOps<FuncOp>())
    addEntries(function);
  if (llvm::any_of(stored.entries, [](const auto &entry) { return !entry->sizes.empty(); }))
    stored.format_version = std::max<uint32_t>(stored.format_version, 2);
  addVariables(module);
  for (const auto &[stage, bytes] : savingsOf(module))
    append(stored.stages) = {{}, stage, bytes};
  for (const auto &[key, value] : metadataOf(module))
    append(stored.metadata) = {{}, key, value};
  stored.prefers_memory = prefersMemory;
  schema::FinishSizePrefixedPlanBuffer(header, schema::Plan::Pack(header, &stored));
}

void PlanWriter::addVariables(mlir::ModuleOp module) {
  static_assert(static_cast<int>(nn::Role::State) == static_cast<int>(schema::Role::State));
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
    variable.growing_axis = op.getGrowingAxis().value_or(-1);
    if (variable.role == schema::Role::State)
      stored.format_version = std::max<uint32_t>(stored.format_version, 2);
    variable.place = op.getFixed() ? StepWriter::describe(layout, schema::Space::Weights,
                                                          segmentFor(op.getInitial(), layout))
                                   : StepWriter::describe(layout, schema::Space::Arena);
  }
}

void PlanWriter::addEntries(FuncOp function) {
  if (auto checksum = function->getAttrOfType<mlir::IntegerAttr>(Imported::checksumAttribute))
    stored.source_checksum = checksum.getInt();
  std::vector<Allocation> allocations = findAllocations(function);
  ValueRange outputs = function.front().getTerminator()->getOperands();
  auto startEntry = [&] {
    auto findSegment = [this](mlir::ElementsAttr value, const Layout &layout) {
      return segmentFor(value, layout);
    };
    return &steps.emplace(stored, target, findSegment).entry;
  };
  schema::EntryT *entry = plan::isRemainder(function) && steps ? &steps->entry : startEntry();
  SmallVector<uint32_t> starts;
  int64_t firstCall = 0;
  // The function result that is the current entry point's first output.
  size_t firstOutput = 0;
  StepWriter::Frame frame = steps->enter(function, firstOutput);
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
                     inputName(function, i), function.getArgAttrDict(i), steps->sizes);
    for (; firstOutput < outputCount; ++firstOutput)
      describeTensor(append(entry->outputs), function, outputs[firstOutput],
                     outputName(function, firstOutput), function.getResultAttrDict(firstOutput),
                     steps->sizes);
  };
  StringRef name = function.getName();
  for (Operation &op : function.getOps()) {
    if (auto call = dyn_cast<plan::CallOp>(op)) {
      starts.push_back(entry->steps.size());
      steps->addCall(call, frame);
    }
    if (auto pause = dyn_cast<plan::PauseOp>(op)) {
      finishEntry(std::exchange(name, pause.getNext()), pause.getInputs(), pause.getOutputs());
      entry = startEntry();
      entry->resumes = true;
      frame = steps->enter(function, firstOutput);
    }
  }
  finishEntry(name, function.getNumArguments(), outputs.size());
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
