#include "compiler/Savings.h"

#include "dialects/nn/Variables.h"
#include "passes/memory/Storage.h"

namespace nncc {

static constexpr llvm::StringLiteral savingsAttribute = "plan.savings";

static int64_t totalBytes(FuncOp function) {
  // Before folding, much of a graph only prepares weights.
  llvm::DenseSet<Value> varying(function.args_begin(), function.args_end());
  ValueRange returned = function.front().getTerminator()->getOperands();
  int64_t bytes = 0;
  for (Operation &op : function.getOps()) {
    if (!isa<nn::ParameterOp>(op) &&
        llvm::none_of(op.getOperands(), [&](Value x) { return varying.contains(x); }))
      continue;
    varying.insert(op.result_begin(), op.result_end());
    for (Value result : op.getResults())
      if (!isa<nn::ViewOp, nn::ParameterOp>(op) && isSupportedTensor(result.getType()) &&
          !llvm::is_contained(returned, result))
        bytes = checkedAdd(bytes, plannedElementsOf(result) * sizeOf(typeOf(result)));
  }
  return bytes;
}

static int64_t measure(mlir::ModuleOp module, Saving::Measure kind) {
  int64_t most = 0;
  for (FuncOp function : module.getOps<FuncOp>())
    most = std::max(most, kind == Saving::Arena  ? plan::arenaBytes(function)
                          : kind == Saving::Peak ? std::ranges::max(liveBytes(function))
                                                 : totalBytes(function));
  return most + (kind == Saving::Arena ? 0 : nn::StateLayout(module).bytes);
}

namespace {
struct NoteSavingPass : mlir::PassWrapper<NoteSavingPass, mlir::OperationPass<mlir::ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NoteSavingPass)
  NoteSavingPass(std::string stage, Saving::Measure kind) : stage(std::move(stage)), kind(kind) {}

  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    mlir::Builder attributes(module);
    SmallVector<mlir::Attribute> notes;
    if (auto earlier = module->getAttrOfType<mlir::ArrayAttr>(savingsAttribute))
      notes.assign(earlier.begin(), earlier.end());
    if (failed(diagnoseErrors(module.getLoc(), [&] {
          notes.push_back(attributes.getDictionaryAttr(
              mlir::NamedAttribute(stage, attributes.getI64IntegerAttr(measure(module, kind)))));
        })))
      return signalPassFailure();
    module->setAttr(savingsAttribute, attributes.getArrayAttr(notes));
    markAllAnalysesPreserved();
  }

  std::string stage;
  Saving::Measure kind;
};
} // namespace

std::unique_ptr<mlir::Pass> noteSaving(std::string stage, Saving::Measure measure) {
  return std::make_unique<NoteSavingPass>(std::move(stage), measure);
}

std::vector<Saving> savingsOf(mlir::ModuleOp module) {
  std::vector<Saving> savings;
  if (auto notes = module->getAttrOfType<mlir::ArrayAttr>(savingsAttribute))
    for (auto note : notes.getAsRange<mlir::DictionaryAttr>())
      savings.push_back({note.begin()->getName().str(),
                         cast<mlir::IntegerAttr>(note.begin()->getValue()).getInt()});
  return savings;
}

void dropSavings(mlir::ModuleOp module) { module->removeAttr(savingsAttribute); }

} // namespace nncc
