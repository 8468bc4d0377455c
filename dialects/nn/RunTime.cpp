#include "dialects/nn/RunTime.h"

#include "mlir/IR/Builders.h"

namespace nncc::nn {

using mlir::func::FuncOp;

static constexpr StringRef equalKey = "equal", atMostKey = "at_most", nodeKey = "node";

std::vector<Requirement> requirementsOf(Operation *function) {
  std::vector<Requirement> requirements;
  auto list = function->getAttrOfType<mlir::ArrayAttr>(NNDialect::requirementsAttribute);
  for (mlir::Attribute each : list ? list.getValue() : ArrayRef<mlir::Attribute>()) {
    auto entry = dyn_cast<mlir::DictionaryAttr>(each);
    const bool isEquality = entry && entry.contains(equalKey);
    auto sizes = entry ? entry.getAs<SizesAttr>(isEquality ? equalKey : atMostKey) : nullptr;
    auto node = entry ? entry.getAs<mlir::StringAttr>(nodeKey) : nullptr;
    require(sizes && sizes.getValue().size() == 2 && node, "a requirement is malformed");
    requirements.push_back({node.str(), sizes.getValue()[0], sizes.getValue()[1], isEquality});
  }
  return requirements;
}

bool areEqual(const Size &a, const Size &b, ArrayRef<Requirement> requirements) {
  std::set<Size, Size::Before> equals = {a};
  for (size_t known = 0; std::exchange(known, equals.size()) < equals.size();)
    for (const auto &[node, value, other, isEquality] : requirements)
      if (isEquality && (equals.contains(value) || equals.contains(other)))
        equals.insert({value, other});
  return equals.contains(b);
}

bool mayOccur(const Size::Replacement &sizes, ArrayRef<Requirement> requirements) {
  return llvm::all_of(requirements, [&](const Requirement &requirement) {
    const Size room = (requirement.other - requirement.value).substitute(sizes);
    return !isAtMost(room, -1) && !(requirement.isEquality && isAtMost(1, room));
  });
}

void addRequirement(Operation *function, const Requirement &requirement) {
  mlir::Builder attributes(function);
  const mlir::NamedAttribute sizes(
      requirement.isEquality ? equalKey : atMostKey,
      SizesAttr::get(function->getContext(), {requirement.value, requirement.other}));
  SmallVector<mlir::Attribute> list;
  if (auto earlier = function->getAttrOfType<mlir::ArrayAttr>(NNDialect::requirementsAttribute))
    llvm::append_range(list, earlier);
  for (mlir::Attribute entry : list)
    if (cast<mlir::DictionaryAttr>(entry).get(sizes.getName()) == sizes.getValue())
      return;
  list.push_back(attributes.getDictionaryAttr(
      {sizes, mlir::NamedAttribute(nodeKey, attributes.getStringAttr(requirement.node))}));
  function->setAttr(NNDialect::requirementsAttribute, attributes.getArrayAttr(list));
}

static FuncOp searchFor(mlir::ModuleOp module, StringRef name) {
  FuncOp found = module.lookupSymbol<FuncOp>(name);
  for (mlir::ModuleOp inner : module.getOps<mlir::ModuleOp>())
    found = found ? found : searchFor(inner, name);
  return found;
}

FuncOp findRoutine(Operation *op, StringRef name) {
  for (auto module = op->getParentOfType<mlir::ModuleOp>(); module;
       module = module->getParentOfType<mlir::ModuleOp>())
    if (FuncOp found = searchFor(module, name); found && isRoutine(found))
      return found;
  fail("there is no routine '{}'", name.str());
}

LogicalResult MeasureOp::verify() {
  if (getInput().getType() != tensorType(getContext(), ElementType::I64, {}) ||
      !getSymbol().asSymbol())
    return emitOpError("expected an int64 scalar and a symbol");
  return success();
}

/// Each routine must come before its caller, so that none can call itself.
static void verifyRoutines(Operation *op, mlir::ArrayAttr names, size_t count) {
  require(names.size() == count, "expected {} routines, got {}", count, names.size());
  for (StringRef name : names.getAsValueRange<mlir::StringAttr>()) {
    FuncOp routine = findRoutine(op, name), caller = op->getParentOfType<FuncOp>();
    require(routine.getNumArguments() == op->getNumOperands() &&
                routine.getNumResults() == op->getNumResults(),
            "the routine '{}' has other operands or results", name.str());
    require(!isRoutine(caller) || routine->getBlock() != caller->getBlock() ||
                routine->isBeforeInBlock(caller),
            "the routine '{}' comes after one that calls it", name.str());
  }
}

LogicalResult BranchOp::verify() {
  return diagnoseErrors(getLoc(), [&] { verifyRoutines(*this, getRoutines(), 2); });
}

LogicalResult LoopOp::verify() {
  return diagnoseErrors(getLoc(), [&] {
    verifyRoutines(*this, getRoutines(), 1);
    require(getCarried() <= std::min(getNumOperands(), getNumResults()) &&
                getCounters().size() == 2 && getCounters()[1].asSymbol(),
            "expected an operand and a result for each carried value, and two counters");
  });
}

} // namespace nncc::nn
