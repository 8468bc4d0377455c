#include "passes/tile/Groups.h"

#include "dialects/nn/RunTime.h"
#include "passes/memory/search/Packing.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace nncc {

bands::Group groupOf(ArrayRef<plan::CallOp> calls, Dims axes, Dims scales, int64_t rows,
                     int64_t lanes) {
  llvm::DenseMap<Operation *, size_t> numbers;
  for (plan::CallOp call : calls)
    numbers.try_emplace(call, numbers.size());
  auto isOutside = [&](Operation *user) {
    auto isElsewhere = [&](Operation *op) { return !numbers.contains(op); };
    return isa<plan::ViewOp>(user) ? llvm::any_of(user->getUsers(), isElsewhere)
                                   : isElsewhere(user);
  };
  bands::Group group{{}, rows, lanes};
  for (plan::CallOp call : calls) {
    bands::Layer &layer = group.layers.emplace_back(
        call.getCall(), axes[group.layers.size()], scales[group.layers.size()],
        std::vector<std::optional<size_t>>(), llvm::any_of(call->getUsers(), isOutside));
    for (Value input : call.getInputs()) {
      auto found = numbers.find(plan::rootOf(input).getDefiningOp());
      layer.producers.push_back(found == numbers.end() ? std::nullopt
                                                       : std::optional(found->second));
    }
  }
  return group;
}

/// A step's attributes, spelled as its layer spells those that are the same.
static mlir::DictionaryAttr parametersOf(const Call &part, plan::CallOp layer) {
  const Call whole = layer.getCall();
  mlir::Builder builder(layer);
  mlir::NamedAttrList parameters;
  for (const auto &[name, value] : part.attributes) {
    if (whole.has(name) && whole.attribute(name) == value)
      parameters.set(name, layer.getParameters().get(name));
    else if (name == "program")
      parameters.set(name, nn::ProgramAttr::get(layer.getContext(),
                                                Program::decode(value, part.inputs.size())));
    else if (value.floats.empty())
      parameters.set(name, builder.getDenseI64ArrayAttr(value.integers));
    else
      parameters.set(name, builder.getDenseF32ArrayAttr(value.floats));
  }
  return parameters.getDictionary(layer.getContext());
}

static void addBand(mlir::OpBuilder &ops, const bands::Step &step, int64_t lane,
                    plan::CallOp layer) {
  SmallVector<Value> buffers;
  SmallVector<mlir::Type> parts;
  SmallVector<bool> inScratch;
  Shape turnStrides;
  for (auto [operand, layout] :
       llvm::zip(step.operands, llvm::concat<const Layout>(step.call.inputs, step.call.outputs))) {
    buffers.push_back(operand.input ? layer.getInputs()[*operand.input] : layer.getResult(0));
    parts.push_back(plan::BufferType::get(ops.getContext(), layout));
    inScratch.push_back(operand.isInScratch);
    turnStrides.push_back(operand.turnStride);
  }
  ops.create<plan::BandOp>(layer.getLoc(), step.call.kernel, buffers,
                           parametersOf(step.call, layer), ops.getTypeArrayAttr(parts), inScratch,
                           turnStrides, lane, step.turns.begin, step.turns.size(),
                           step.scratchBytes, step.scratchOffset);
}

namespace {

/// What goes into a group's body, and what crosses its border.
struct Contents {
  Contents(ArrayRef<plan::CallOp> calls, const bands::Group &group) {
    for (auto [call, layer] : llvm::zip(calls, group.layers)) {
      for (auto [input, producer] : llvm::zip(call->getOperands(), layer.producers)) {
        Value root = plan::rootOf(input);
        if (root.getDefiningOp<plan::WeightOp>())
          moved.insert(root.getDefiningOp());
        else if (!producer)
          inputs.insert(root);
        if (root != input)
          moved.insert(input.getDefiningOp());
      }
      moved.insert(call);
      if (layer.isExported)
        results.push_back(call->getResult(0));
    }
  }

  llvm::SetVector<Operation *> moved;
  llvm::SetVector<Value> inputs;
  SmallVector<Value> results;
};

} // namespace

static void fillBody(plan::CallOp wrapper, const Contents &contents,
                     ArrayRef<std::vector<bands::Step>> lanes) {
  mlir::OpBuilder ops(wrapper.getContext());
  mlir::IRMapping inside;
  mlir::Block *body = ops.createBlock(&wrapper.getBody());
  for (Value input : contents.inputs)
    inside.map(input, body->addArgument(input.getType(), input.getLoc()));

  SmallVector<plan::CallOp> layers;
  for (Operation *op : contents.moved)
    if (auto call = dyn_cast<plan::CallOp>(ops.clone(*op, inside))) {
      call.removeScratchAttr();
      call.removeWorkersAttr();
      layers.push_back(call);
    }
  for (auto [lane, steps] : llvm::enumerate(lanes))
    for (const bands::Step &step : steps)
      addBand(ops, step, lane, layers[step.layer]);

  auto toInside = [&](Value result) { return inside.lookup(result); };
  ops.create<plan::YieldOp>(wrapper.getLoc(), llvm::map_to_vector(contents.results, toInside));
}

static plan::CallOp wrap(ArrayRef<plan::CallOp> calls, const bands::Group &group,
                         ArrayRef<std::vector<bands::Step>> lanes, int64_t scratchBytes,
                         float microseconds) {
  const Contents contents(calls, group);
  mlir::OpBuilder ops(calls.front());
  SmallVector<mlir::NamedAttribute> parameters = {
      {"lanes", ops.getI64IntegerAttr(group.lanes)},
      {"microseconds", ops.getF32FloatAttr(microseconds)},
      {"rows", ops.getI64IntegerAttr(group.rows)}};
  if (lanes.empty()) {
    auto listOf = [&](auto field) {
      return ops.getDenseI64ArrayAttr(llvm::map_to_vector(
          group.layers, [&](const bands::Layer &layer) -> int64_t { return layer.*field; }));
    };
    parameters.append(
        {{"axes", listOf(&bands::Layer::axis)}, {"scales", listOf(&bands::Layer::scale)}});
  }
  mlir::NamedAttribute attributes[] = {{"kernel", ops.getStringAttr(plan::CallOp::bandsKernel)},
                                       {"parameters", ops.getDictionaryAttr(parameters)}};
  auto locations = llvm::map_to_vector(calls, [](plan::CallOp call) { return call.getLoc(); });
  auto wrapper =
      ops.create<plan::CallOp>(ops.getFusedLoc(locations), ValueRange(contents.results).getTypes(),
                               contents.inputs.getArrayRef(), attributes);
  wrapper.setScratch(scratchBytes);
  fillBody(wrapper, contents, lanes);

  for (auto [result, whole] : llvm::zip(contents.results, wrapper.getResults()))
    Value(result).replaceAllUsesWith(whole);
  for (Operation *op : llvm::reverse(contents.moved))
    if (op->use_empty())
      op->erase();
  return wrapper;
}

static int64_t packBySearch(std::span<bands::Slot> slots) {
  std::vector<memory::Buffer> buffers;
  for (const bands::Slot &slot : slots)
    buffers.push_back({slot.layers.begin, slot.layers.end, slot.bytes});
  constexpr int64_t searchSteps = 1'000'000;
  const memory::Packing packing = memory::pack(buffers, {.capacity = {}, .maxSteps = searchSteps});
  for (auto [slot, offset] : llvm::zip(slots, packing.offsets))
    slot.offset = offset;
  return packing.bytes;
}

plan::CallOp wrapInGroup(ArrayRef<plan::CallOp> calls, const bands::Group &group,
                         const Target &target, float microseconds) {
  const bands::Schedule schedule(group, target, packBySearch);
  return wrap(calls, group, schedule.lanes, schedule.scratchBytes, microseconds);
}

/// Nothing if no run gets this far at these sizes.
static std::optional<bands::Group> resized(bands::Group group, ArrayRef<plan::CallOp> calls,
                                           const Size::Replacement &sample) {
  try {
    for (auto [layer, call] : llvm::zip(group.layers, calls))
      layer.call = plan::CallOp(call).getCallAt(sample);
    return group;
  } catch (const Error &) {
    return std::nullopt;
  }
}

/// At least `room`, and enough for some schedule.
static int64_t roomFor(const bands::Group &group, const Target &target, int64_t room) {
  if (bands::Schedule::whole(group, target, room))
    return room;
  try {
    return std::max(room, bands::Schedule(group, target).scratchBytes);
  } catch (const Error &) {
    // Tensors with only one row, or none, have no bands.
    return bands::Schedule::whole(group, target, maxElements).value().scratchBytes;
  }
}

plan::CallOp wrapInSizedGroup(ArrayRef<plan::CallOp> calls, const bands::Group &group,
                              const Target &target, float microseconds) {
  std::set<Symbol> symbols;
  for (plan::CallOp call : calls)
    symbols.merge(call.getSymbols());
  int64_t room = bands::Schedule(group, target).scratchBytes;
  const std::vector<Size::Replacement> samples = samplesOf(symbols);
  const std::vector<nn::Requirement> requirements = nn::requirementsOf(calls[0]->getParentOp());
  for (const Size::Replacement &sample : llvm::drop_begin(samples)) {
    auto ofGroup = [&](const Symbol &symbol) {
      return symbols.contains(symbol) ? sample(symbol) : Size::of(symbol);
    };
    if (nn::mayOccur(ofGroup, requirements))
      if (std::optional<bands::Group> other = resized(group, calls, sample))
        room = roomFor(*other, target, room);
  }
  return wrap(calls, group, /*lanes=*/{}, room, microseconds);
}

} // namespace nncc
