#include "dialects/nn/Builder.h"
#include "dialects/nn/Quantization.h"
#include "passes/Passes.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/SetVector.h"

namespace nncc {

#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "passes/Passes.h.inc"

/// The constant that `value` is, or is a broadcast of.
static nn::ConstantOp sourceOf(Value value) {
  auto broadcast = value.getDefiningOp<nn::BroadcastOp>();
  return (broadcast ? broadcast.getInput() : value).getDefiningOp<nn::ConstantOp>();
}

static bool shouldFold(Operation *op) {
  if (!isa<nn::ViewOp, nn::KernelOp>(op) || isa<nn::BroadcastOp>(op) ||
      !llvm::all_of(op->getOperands(), sourceOf) || nn::hasVaryingSizes(op) ||
      !nn::resultLayout(op->getResult(0)).isRowMajor())
    return false;
  // The integers of a quantized weight are what the plan will hold.
  if (nn::isQuantized(op->getResult(0)))
    return false;
  constexpr int64_t large = 1 << 22, growth = 16;
  int64_t stored = 0;
  for (Value operand : op->getOperands())
    stored += elementCount(shapeOf(sourceOf(operand)));
  auto isModest = [&](Value x) {
    return elementCount(shapeOf(x)) <= std::max(large, growth * stored);
  };
  return isModest(op->getResult(0)) && llvm::all_of(op->getOperands(), isModest);
}

/// Null if it has so few elements that they lie in the attribute.
static const void *memoryOf(nn::ConstantOp constant) {
  auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(constant.getValue());
  return resource ? resource.getData().data() : nullptr;
}

static const void *firstMemoryOf(Operation *op) {
  for (Value operand : op->getOperands())
    if (const void *memory = memoryOf(sourceOf(operand)))
      return memory;
  return nullptr;
}

/// Whether `other` computes what the foldable `op` does.
static bool isTwin(Operation *op, Operation *other) {
  auto isSameConstant = [](Value x, Value y) {
    nn::ConstantOp a = sourceOf(x), b = sourceOf(y);
    return b && x.getType() == y.getType() && a.getType() == b.getType() &&
           (memoryOf(a) ? memoryOf(a) == memoryOf(b) : a.getValue() == b.getValue());
  };
  return op->getName() == other->getName() &&
         llvm::equal(op->getResultTypes(), other->getResultTypes()) &&
         op->getAttrDictionary() == other->getAttrDictionary() &&
         std::ranges::equal(llvm::to_vector(op->getOperands()),
                            llvm::to_vector(other->getOperands()), isSameConstant);
}

namespace {

class FoldConstantsPass : public impl::FoldConstantsPassBase<FoldConstantsPass> {
  void runOnOperation() override {
    getOperation().walk([&](nn::ConstantOp constant) { enlist(constant); });
    getOperation().walk([&](nn::VariableOp variable) { retain(variable.getInitial()); });
    // With the small ops folded first, a large one's twins are ready when it is.
    if (failed(foldAll(/*onlySmall=*/true)) || failed(foldAll(/*onlySmall=*/false)))
      signalPassFailure();
    holders.clear();
    constantsIn.clear();
  }

  LogicalResult foldAll(bool onlySmall) {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      for (Operation &op : llvm::make_early_inc_range(function.getOps()))
        if (shouldFold(&op) && !(onlySmall && firstMemoryOf(&op)) &&
            failed(diagnoseErrors(op.getLoc(), [&] { fold(&op); })))
          return failure();
    return success();
  }

  /// Its twins in other entry points go with it, so that their operands are released too.
  void fold(Operation *op) {
    SmallVector<nn::ArrayView> operands;
    for (Value operand : op->getOperands()) {
      nn::ArrayView &view = operands.emplace_back(nn::toArray(sourceOf(operand).getValue()));
      view.layout = view.layout.broadcastTo(shapeOf(operand));
    }
    auto values = llvm::map_to_vector(nn::evaluate(op, operands), [&](const Array &array) {
      return nn::toAttribute(&getContext(), array);
    });
    for (Operation *twin : findTwins(op))
      replace(twin, values);
    replace(op, values);
  }

  llvm::SetVector<Operation *> findTwins(Operation *op) {
    llvm::SetVector<Operation *> twins;
    for (Operation *constant : constantsIn.lookup(firstMemoryOf(op)))
      if (constant->getBlock() != op->getBlock())
        for (Operation *user : constant->getUsers())
          if (isTwin(op, user))
            twins.insert(user);
    return twins;
  }

  void replace(Operation *op, ArrayRef<mlir::ElementsAttr> values) {
    mlir::OpBuilder ops(op);
    for (auto [result, value] : llvm::zip(op->getResults(), values)) {
      auto constant = ops.create<nn::ConstantOp>(op->getLoc(), value.getType(), value);
      enlist(constant);
      result.replaceAllUsesWith(constant);
    }
    eraseIfUnused(op);
  }

  void enlist(nn::ConstantOp constant) {
    retain(constant.getValue());
    if (memoryOf(constant) && constant->getParentOp()->getParentOp() == getOperation())
      constantsIn[memoryOf(constant)].insert(constant);
  }

  void release(nn::ConstantOp constant) {
    auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(constant.getValue());
    if (!resource)
      return;
    constantsIn[memoryOf(constant)].remove(constant);
    // The context would keep every blob to the end, and so several copies of each weight.
    if (mlir::AsmResourceBlob *blob = resource.getRawHandle().getBlob(); --holders[blob] == 0)
      *blob = mlir::AsmResourceBlob();
  }

  void retain(mlir::ElementsAttr value) {
    if (auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(value))
      ++holders[resource.getRawHandle().getBlob()];
  }

  void eraseIfUnused(Operation *op) {
    if (!op->use_empty())
      return;
    if (auto constant = dyn_cast<nn::ConstantOp>(op))
      release(constant);
    while (op->getNumOperands() > 0) {
      Operation *producer = op->getOperand(0).getDefiningOp();
      op->eraseOperand(0);
      eraseIfUnused(producer);
    }
    op->erase();
  }

  llvm::DenseMap<mlir::AsmResourceBlob *, int> holders;
  /// The entry points' constants, by their memory.
  llvm::DenseMap<const void *, llvm::SmallSetVector<Operation *, 2>> constantsIn;
};

} // namespace
} // namespace nncc
