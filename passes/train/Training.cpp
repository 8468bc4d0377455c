#include "passes/train/Training.h"

#include "llvm/Support/GlobPattern.h"

namespace nncc {

FuncOp forwardOf(mlir::ModuleOp module) {
  auto function = module.lookupSymbol<FuncOp>("forward");
  require(function && function.getBody().hasOneBlock(),
          "training needs a function 'forward' with one block");
  require(!hasPause(function),
          "the model has its backward pass already; compile it without --train");
  return function;
}

SmallVector<nn::VariableOp> findWeights(mlir::ModuleOp module, const char *option,
                                        const std::string &pattern) {
  llvm::Expected<llvm::GlobPattern> glob = llvm::GlobPattern::create(pattern);
  const std::string problem = glob ? "" : llvm::toString(glob.takeError());
  std::vector<std::string> names;
  SmallVector<nn::VariableOp> matches;
  for (nn::VariableOp variable : module.getOps<nn::VariableOp>()) {
    if (nn::roleOf(variable) != nn::Role::Weight)
      continue;
    const std::string &name = names.emplace_back(variable.getName());
    if (name == pattern || (problem.empty() && glob->match(name)))
      matches.push_back(variable);
  }
  if (!matches.empty())
    return matches;
  require(problem.empty(), "{}: '{}' is not a pattern: {}", option, pattern, problem);
  bool isPrefix = llvm::any_of(names, [&](StringRef name) { return name.starts_with(pattern); });
  fail("{}: no weight matches '{}'{}", option, pattern,
       isPrefix ? text("; did you mean '{}*'?", pattern) : suggestName(pattern, names));
}

llvm::DenseSet<Value> findActive(FuncOp function, ArrayRef<Value> sources) {
  llvm::DenseSet<Value> active(sources.begin(), sources.end());
  auto passesOn = [&](Operation &op) {
    if (auto through = dyn_cast<nn::StraightThroughOp>(op))
      return active.contains(through.getSurrogate());
    return !isa<nn::StopGradientOp>(op) &&
           llvm::any_of(op.getOperands(), [&](Value operand) { return active.contains(operand); });
  };
  for (Operation &op : llvm::make_filter_range(function.getOps(), passesOn))
    for (Value result : op.getResults())
      if ((typeOf(result) == ElementType::F32 || isa<nn::QuantizeOp, nn::StorageCastOp>(op)) &&
          elementCount(shapeOf(result)) > 0)
        active.insert(result);
  return active;
}

static mlir::DictionaryAttr nameAttribute(FuncOp function, const std::string &name) {
  mlir::Builder attributes(function);
  return attributes.getDictionaryAttr(
      attributes.getNamedAttr(nn::NNDialect::nameAttribute, attributes.getStringAttr(name)));
}

Value appendInput(FuncOp function, const std::string &name, mlir::Type type) {
  unsigned count = function.getNumArguments();
  for (unsigned argument = 0; argument < count; ++argument)
    require(inputName(function, argument) != name,
            "training adds an input '{}', and the model has one already; rename that", name);
  Location location = mlir::NameLoc::get(mlir::StringAttr::get(function.getContext(), name));
  (void)function.insertArgument(count, type, nameAttribute(function, name), location);
  return function.getArgument(count);
}

void appendOutput(FuncOp function, const std::string &name, Value value) {
  unsigned count = function.getNumResults();
  for (unsigned result = 0; result < count; ++result)
    require(outputName(function, result) != name,
            "training adds an output '{}', and the model has one already; rename that", name);
  (void)function.insertResult(count, value.getType(), nameAttribute(function, name));
  function.front().getTerminator()->insertOperands(count, value);
}

} // namespace nncc
