#include "compiler/PlanWriter.h"

#include "passes/memory/Storage.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/core/Checksum.h"
#include "runtime/core/Copy.h"

#include <cstring>

namespace nncc {

template <typename T>
static T &append(std::vector<std::unique_ptr<T>> &list) {
  return *list.emplace_back(std::make_unique<T>());
}

std::string inputName(FuncOp function, unsigned argument) {
  auto name = function.getArgAttrOfType<mlir::StringAttr>(argument, nn::NNDialect::nameAttribute);
  return name ? name.str() : text("input{}", argument);
}

static std::string outputName(FuncOp function, unsigned result) {
  auto name = function.getResultAttrOfType<mlir::StringAttr>(result, nn::NNDialect::nameAttribute);
  return name ? name.str() : text("output{}", result);
}

static void describeTensor(schema::TensorT &tensor, Value buffer, std::string name) {
  tensor.name = std::move(name);
  tensor.type = static_cast<uint8_t>(plan::layoutOf(buffer).type);
  tensor.shape = plan::layoutOf(buffer).shape;
}

/// The user's name for what `op` computes.
static std::string labelOf(Operation *op) {
  std::string label = nodeLabel(op->getLoc());
  auto place = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  return label.empty() && place ? text("line {}", place.getLine()) : label;
}

static void describeAllocations(schema::EntryT &entry, FuncOp function) {
  auto add = [&](std::string name, int64_t offset, int64_t bytes, int64_t first, int64_t last) {
    if (bytes > 0)
      append(entry.allocations) = {{},
                                   std::move(name),
                                   offset,
                                   bytes,
                                   static_cast<uint32_t>(first),
                                   static_cast<uint32_t>(last)};
  };
  llvm::DenseMap<Operation *, int64_t> stepOf;
  for (auto [step, call] : llvm::enumerate(function.getOps<plan::CallOp>())) {
    stepOf[call] = step;
    add("scratch of " + labelOf(call), call.getScratchOffset(), alignUp(call.getScratch()), step,
        step);
  }
  for (const Storage &storage : findStorage(function)) {
    // Shared storage goes by the name of whichever result it holds at the time.
    for (size_t i = 0; i < storage.results.size() && !storage.output; ++i) {
      auto call = cast<plan::CallOp>(storage.results[i].getOwner());
      int64_t last = i + 1 < storage.results.size() ? stepOf[storage.results[i + 1].getOwner()] - 1
                                                    : storage.lastStep;
      add(labelOf(call), *call.getArenaOffset(storage.results[i].getResultNumber()), storage.bytes,
          stepOf[call], last);
    }
  }
}

int64_t arenaBytes(mlir::ModuleOp module) {
  int64_t bytes = 0;
  for (FuncOp function : module.getOps<FuncOp>())
    bytes = std::max(
        bytes, function->getAttrOfType<mlir::IntegerAttr>(plan::PlanDialect::arenaBytesAttribute)
                   .getInt());
  return bytes;
}

PlanWriter::PlanWriter(mlir::ModuleOp module, const Target &target) {
  stored.format_version = formatVersion;
  stored.backend = static_cast<uint8_t>(target.backend);
  stored.isa = target.isa;
  stored.threads = target.threads;
  stored.arena_bytes = arenaBytes(module);
  for (FuncOp function : module.getOps<FuncOp>())
    addEntry(function);
  schema::FinishSizePrefixedPlanBuffer(header, schema::Plan::Pack(header, &stored));
}

void PlanWriter::addEntry(FuncOp function) {
  schema::EntryT &entry = append(stored.entries);
  entry.name = function.getName();
  for (auto [i, input] : llvm::enumerate(function.getArguments()))
    describeTensor(append(entry.inputs), input, inputName(function, i));
  for (auto [i, output] : llvm::enumerate(function.front().getTerminator()->getOperands()))
    describeTensor(append(entry.outputs), output, outputName(function, i));

  for (plan::CallOp call : function.getOps<plan::CallOp>()) {
    schema::StepT &step = append(entry.steps);
    step.name = labelOf(call);
    step.kernel = call.getKernel();
    step.scratch_offset = call.getScratchOffset();
    step.scratch_bytes = alignUp(call.getScratch());
    for (Value input : call.getInputs())
      step.inputs.push_back(describe(input));
    for (Value result : call.getResults())
      step.outputs.push_back(describe(result));
    for (Call described = call.getCall(); const auto &[key, value] : described.attributes)
      append(step.attributes) = {{}, key, value.integers, value.floats};
  }
  describeAllocations(entry, function);
}

std::unique_ptr<schema::OperandT> PlanWriter::describe(Value value) {
  const Layout &layout = plan::layoutOf(value);
  auto operand = std::make_unique<schema::OperandT>();
  operand->type = static_cast<uint8_t>(layout.type);
  operand->shape = layout.shape;
  operand->strides = layout.strides;
  operand->offset = layout.offset;
  if (const auto &packing = layout.packing) {
    operand->packing = std::make_unique<schema::PackingT>();
    *operand->packing = {
        {}, packing->shape, packing->strides, packing->blockAxes, packing->blockSizes};
  }

  Value root = plan::rootOf(value);
  auto place = [&](schema::Space space, uint32_t index) {
    std::tie(operand->space, operand->index) = std::pair(space, index);
    return std::move(operand);
  };
  if (auto argument = dyn_cast<mlir::BlockArgument>(root))
    return place(schema::Space::Input, argument.getArgNumber());
  if (auto weight = root.getDefiningOp<plan::WeightOp>())
    return place(schema::Space::Weights, segmentFor(weight));
  auto call = root.getDefiningOp<plan::CallOp>();
  unsigned result = cast<mlir::OpResult>(root).getResultNumber();
  if (std::optional<int64_t> output = call.getOutputNumber(result))
    return place(schema::Space::Output, *output);
  operand->offset += *call.getArenaOffset(result) / sizeOf(layout.type);
  return place(schema::Space::Arena, 0);
}

uint32_t PlanWriter::segmentFor(plan::WeightOp op) {
  Weight weight{nn::toArray(op.getValue()), plan::layoutOf(op).packing};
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
  stored.segments.emplace_back(stored.weight_bytes, plan::bytesOf(op));
  stored.weight_bytes += alignUp(plan::bytesOf(op));
  weights.push_back(std::move(weight));
  return segmentsByHash.emplace(hash, weights.size() - 1)->second;
}

int64_t PlanWriter::fileBytes() const {
  return alignUp(header.GetSize()) + stored.weight_bytes + sizeof(uint64_t);
}

void PlanWriter::write(llvm::function_ref<void(std::span<const std::byte>)> sink) const {
  Checksum checksum;
  auto writeAligned = [&](std::span<const std::byte> bytes) {
    static constexpr std::byte zeros[alignment] = {};
    for (std::span<const std::byte> part : {bytes, {zeros, alignUp(bytes.size()) - bytes.size()}}) {
      sink(part);
      checksum.add(part);
    }
  };

  writeAligned(std::as_bytes(std::span(header.GetBufferPointer(), header.GetSize())));
  // Packing one weight at a time keeps a second copy of them all out of memory.
  for (auto [weight, segment] : llvm::zip(weights, stored.segments)) {
    if (!weight.packing) {
      writeAligned(weight.array.bytes());
      continue;
    }
    AlignedBuffer packed(segment.bytes());
    repack(weight.array.type, weight.array.data, Packing::rowMajor(weight.packing->shape),
           packed.data(), *weight.packing);
    writeAligned({packed.data(), static_cast<size_t>(segment.bytes())});
  }
  uint64_t sum = checksum.value();
  sink(std::as_bytes(std::span(&sum, 1)));
}

} // namespace nncc
