#include "passes/tile/Groups.h"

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
                     const bands::Schedule &schedule) {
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
  for (auto [lane, steps] : llvm::enumerate(schedule.lanes))
    for (const bands::Step &step : steps)
      addBand(ops, step, lane, layers[step.layer]);

  auto toInside = [&](Value result) { return inside.lookup(result); };
  ops.create<plan::YieldOp>(wrapper.getLoc(), llvm::map_to_vector(contents.results, toInside));
}

plan::CallOp wrapInGroup(ArrayRef<plan::CallOp> calls, const bands::Group &group,
                         const bands::Schedule &schedule, float microseconds) {
  const Contents contents(calls, group);
  mlir::OpBuilder ops(calls.front());
  mlir::NamedAttribute parameters[] = {{"lanes", ops.getI64IntegerAttr(group.lanes)},
                                       {"microseconds", ops.getF32FloatAttr(microseconds)},
                                       {"rows", ops.getI64IntegerAttr(group.rows)}};
  mlir::NamedAttribute attributes[] = {{"kernel", ops.getStringAttr(plan::CallOp::bandsKernel)},
                                       {"parameters", ops.getDictionaryAttr(parameters)}};
  auto locations = llvm::map_to_vector(calls, [](plan::CallOp call) { return call.getLoc(); });
  auto wrapper =
      ops.create<plan::CallOp>(ops.getFusedLoc(locations), ValueRange(contents.results).getTypes(),
                               contents.inputs.getArrayRef(), attributes);
  wrapper.setScratch(schedule.scratchBytes);
  fillBody(wrapper, contents, schedule);

  for (auto [result, whole] : llvm::zip(contents.results, wrapper.getResults()))
    Value(result).replaceAllUsesWith(whole);
  for (Operation *op : llvm::reverse(contents.moved))
    if (op->use_empty())
      op->erase();
  return wrapper;
}

} // namespace nncc
