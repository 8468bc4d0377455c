#include "dialects/nn/Variables.h"

#include "dialects/nn/Constants.h"

namespace nncc::nn {

static constexpr llvm::StringLiteral roleNames[] = {"weight",    "statistic", "gradient",
                                                    "optimizer", "seed",      "state"};

Role roleOf(VariableOp variable) {
  return static_cast<Role>(llvm::find(roleNames, variable.getRole()) - roleNames);
}

LogicalResult VariableOp::verify() {
  if (!llvm::is_contained(roleNames, getRole()))
    return emitOpError("has an unknown role");
  if (!isSupportedTensor(getInitial().getType()) || !hasAllElements(getInitial()))
    return emitOpError("lacks its data");
  if (getGrowingAxis() >= static_cast<uint64_t>(getInitial().getShapedType().getRank()))
    return emitOpError("grows along an axis that it does not have");
  return success();
}

VariableOp declareVariable(mlir::ModuleOp module, Location location, StringRef name, Role role,
                           mlir::ElementsAttr initial) {
  mlir::Block &body = *module.getBody();
  auto last = llvm::find_if(llvm::reverse(body), llvm::IsaPred<VariableOp>);
  mlir::OpBuilder ops(&body, last == body.rend() ? body.begin() : std::next(last->getIterator()));
  mlir::NamedAttribute attributes[] = {
      {"name", ops.getStringAttr(name)},
      {"role", ops.getStringAttr(roleNames[static_cast<int>(role)])},
      {"initial", initial}};
  return ops.create<VariableOp>(location, mlir::TypeRange(), ValueRange(), attributes);
}

VariableOp declareVariable(mlir::ModuleOp module, Location location, StringRef name, Role role,
                           mlir::Type type) {
  return declareVariable(module, location, name, role,
                         cast<mlir::ElementsAttr>(mlir::Builder(module).getZeroAttr(type)));
}

StateLayout::StateLayout(mlir::ModuleOp module) {
  auto variables = llvm::to_vector(module.getOps<VariableOp>());
  std::ranges::stable_sort(variables, {}, roleOf);
  for (VariableOp variable : variables) {
    require(slots.try_emplace(variable.getName(), variable, bytes).second,
            "two variables are named '{}'; rename the model's", variable.getName().str());
    mlir::ElementsAttr initial = variable.getInitial();
    if (!variable.getFixed())
      bytes = checkedAdd(bytes, alignUp(initial.getNumElements() *
                                        sizeOf(*toElementType(initial.getElementType()))));
  }
}

int64_t StateLayout::offsetOf(StringRef name, mlir::Type type) const {
  Slot slot = slots.lookup(name);
  require(slot.variable && !slot.variable.getFixed() &&
              slot.variable.getInitial().getType() == type,
          "there is no variable '{}' of this type that can change", name.str());
  return slot.offset;
}

} // namespace nncc::nn
