#include "passes/train/Training.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/GlobPattern.h"

namespace nncc {

#define GEN_PASS_DEF_FREEZEPASS
#include "passes/Passes.h.inc"

static void freezeMatches(mlir::ModuleOp module, const std::string &pattern) {
  llvm::Expected<llvm::GlobPattern> glob = llvm::GlobPattern::create(pattern);
  std::string problem = glob ? "" : llvm::toString(glob.takeError());
  std::vector<std::string> names;
  bool hasMatched = false;
  for (nn::VariableOp variable : module.getOps<nn::VariableOp>()) {
    StringRef name = variable.getName();
    if (nn::roleOf(variable) != nn::Role::Weight)
      continue;
    names.push_back(name.str());
    if (name == pattern || (problem.empty() && glob->match(name))) {
      variable.setFixed(true);
      hasMatched = true;
    }
  }
  if (hasMatched)
    return;
  require(problem.empty(), "--freeze: '{}' is not a pattern: {}", pattern, problem);
  bool isPrefix = llvm::any_of(names, [&](StringRef name) { return name.starts_with(pattern); });
  fail("--freeze: no weight matches '{}'{}", pattern,
       isPrefix ? text("; did you mean '{}*'?", pattern) : suggestName(pattern, names));
}

static void freeze(mlir::ModuleOp module, ArrayRef<std::string> patterns) {
  for (const std::string &pattern : patterns)
    freezeMatches(module, pattern);

  llvm::StringSet<> changing;
  module.walk([&](nn::AssignOp op) { changing.insert(op.getName()); });
  module.walk([&](nn::ParameterOp op) {
    if (llvm::any_of(op->getUsers(), llvm::IsaPred<nn::TrackMomentsOp>))
      changing.insert(op.getName());
  });
  for (nn::VariableOp variable : module.getOps<nn::VariableOp>())
    if (nn::roleOf(variable) == nn::Role::Statistic && !changing.contains(variable.getName()))
      variable.setFixed(true);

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

namespace {
struct FreezePass : impl::FreezePassBase<FreezePass> {
  using FreezePassBase::FreezePassBase;

  void runOnOperation() override {
    if (failed(diagnoseErrors(getOperation().getLoc(), [&] { freeze(getOperation(), patterns); })))
      signalPassFailure();
  }
};
} // namespace

} // namespace nncc
