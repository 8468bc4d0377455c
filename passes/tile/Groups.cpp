#include "passes/tile/Groups.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace nncc {

bands::Group groupOf(plan::CallOp op) {
  Call parameters = op.getCall();
  auto calls = llvm::to_vector(op.getBody().getOps<plan::CallOp>());
  return groupOf(calls, parameters.sizes("axes", calls.size(), 0),
                 parameters.sizes("scales", calls.size(), 1), parameters.integer("rows"),
                 parameters.integer("lanes"));
}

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

plan::CallOp wrapInGroup(ArrayRef<plan::CallOp> calls, const bands::Group &group,
                         float microseconds) {
  llvm::SetVector<Value> inputs;
  llvm::SetVector<Operation *> moved;
  SmallVector<Value> results;
  SmallVector<Location> locations;
  Shape axes, scales;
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
    locations.push_back(call->getLoc());
    axes.push_back(layer.axis);
    scales.push_back(layer.scale);
  }

  mlir::OpBuilder ops(calls.front());
  mlir::NamedAttribute parameters[] = {{"axes", ops.getDenseI64ArrayAttr(axes)},
                                       {"lanes", ops.getI64IntegerAttr(group.lanes)},
                                       {"microseconds", ops.getF32FloatAttr(microseconds)},
                                       {"rows", ops.getI64IntegerAttr(group.rows)},
                                       {"scales", ops.getDenseI64ArrayAttr(scales)}};
  mlir::NamedAttribute attributes[] = {{"kernel", ops.getStringAttr(plan::CallOp::bandsKernel)},
                                       {"parameters", ops.getDictionaryAttr(parameters)}};
  auto wrapper = ops.create<plan::CallOp>(
      ops.getFusedLoc(locations), ValueRange(results).getTypes(), inputs.getArrayRef(), attributes);
  mlir::IRMapping inside;
  mlir::Block *body = ops.createBlock(&wrapper.getBody());
  for (Value input : inputs)
    inside.map(input, body->addArgument(input.getType(), input.getLoc()));
  for (Operation *op : moved)
    if (auto call = dyn_cast<plan::CallOp>(ops.clone(*op, inside))) {
      call.removeScratchAttr();
      call.removeWorkersAttr();
    }
  ops.create<plan::YieldOp>(wrapper.getLoc(), llvm::map_to_vector(results, [&](Value result) {
                              return inside.lookup(result);
                            }));
  for (auto [result, whole] : llvm::zip(results, wrapper.getResults()))
    result.replaceAllUsesWith(whole);
  for (Operation *op : llvm::reverse(moved))
    if (op->use_empty())
      op->erase();
  return wrapper;
}

} // namespace nncc
