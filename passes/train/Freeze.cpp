#include "passes/train/Training.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace nncc {

#define GEN_PASS_DEF_FREEZEPASS
#include "passes/Passes.h.inc"

static void fixAllBut(mlir::ModuleOp module, ArrayRef<std::string> patterns) {
  llvm::DenseSet<Operation *> chosen;
  for (const std::string &pattern : patterns)
    chosen.insert_range(findWeights(module, "--train-only", pattern));
  for (nn::VariableOp variable : module.getOps<nn::VariableOp>())
    if (nn::roleOf(variable) == nn::Role::Weight && !chosen.contains(variable))
      variable.setFixed(true);
}

static void fixStatisticsThatStay(mlir::ModuleOp module) {
  llvm::StringSet<> changing;
  module.walk([&](nn::AssignOp op) { changing.insert(op.getName()); });
  module.walk([&](nn::ParameterOp op) {
    if (llvm::any_of(op->getUsers(), llvm::IsaPred<nn::TrackMomentsOp>))
      changing.insert(op.getName());
  });
  for (nn::VariableOp variable : module.getOps<nn::VariableOp>())
    if (nn::roleOf(variable) == nn::Role::Statistic && !changing.contains(variable.getName()))
      variable.setFixed(true);
}

static void readFixedAsConstants(mlir::ModuleOp module) {
  nn::StateLayout state(module);
  module.walk([&](nn::ParameterOp op) {
    nn::VariableOp variable = state.slots.lookup(op.getName()).variable;
    if (!variable || !variable.getFixed() || variable.getInitial().getType() != op.getType())
      return;
    op.replaceAllUsesWith(
        mlir::OpBuilder(op)
            .create<nn::ConstantOp>(op.getLoc(), op.getType(), variable.getInitial())
            .getResult());
    op.erase();
  });
}

static std::string describeWeights(mlir::ModuleOp module) {
  int64_t weights = 0, numbers = 0, trainedNumbers = 0;
  std::vector<std::string> names;
  for (nn::VariableOp variable : module.getOps<nn::VariableOp>()) {
    if (nn::roleOf(variable) != nn::Role::Weight || !variable.getInitial().getElementType().isF32())
      continue;
    ++weights;
    numbers += variable.getInitial().getNumElements();
    if (!nn::isTrainable(variable))
      continue;
    names.push_back(text("'{}'", variable.getName().str()));
    trainedNumbers += variable.getInitial().getNumElements();
  }
  constexpr size_t shown = 3;
  return text("training {} of {} weights, with {} of {} numbers{}{}{}\n", names.size(), weights,
              trainedNumbers, numbers, names.empty() ? "" : ": ",
              llvm::join(ArrayRef(names).take_front(shown), ", "),
              names.size() > shown ? text(" and {} more", names.size() - shown) : "");
}

namespace {
struct FreezePass : impl::FreezePassBase<FreezePass> {
  using FreezePassBase::FreezePassBase;

  void runOnOperation() override {
    if (failed(diagnoseErrors(getOperation().getLoc(), [&] { freeze(getOperation()); })))
      signalPassFailure();
  }

  void freeze(mlir::ModuleOp module) {
    if (!trained.empty())
      fixAllBut(module, trained);
    for (const std::string &pattern : patterns)
      for (nn::VariableOp variable : findWeights(module, "--freeze", pattern))
        variable.setFixed(true);
    fixStatisticsThatStay(module);
    readFixedAsConstants(module);
    addToReport(module, describeWeights(module));
    for (nn::VariableOp variable : llvm::make_early_inc_range(module.getOps<nn::VariableOp>()))
      if (forgets && variable.getFixed())
        variable.erase();
  }
};
} // namespace

} // namespace nncc
