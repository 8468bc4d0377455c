#include "passes/train/Training.h"

namespace nncc {

FuncOp forwardOf(mlir::ModuleOp module) {
  auto function = module.lookupSymbol<FuncOp>("forward");
  require(function && function.getBody().hasOneBlock(),
          "training needs a function 'forward' with one block");
  require(!hasPause(function),
          "the model has its backward pass already; compile it without --train");
  return function;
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
