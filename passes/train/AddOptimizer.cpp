#include "passes/train/Optimizer.h"

namespace nncc {

#define GEN_PASS_DEF_ADDOPTIMIZERPASS
#include "passes/Passes.h.inc"

using enum Function;

/// Adds an entry point with no outputs, and lets `fill` build its body.
static FuncOp addEntry(mlir::ModuleOp module, StringRef name,
                       llvm::function_ref<void(FuncOp, nn::Builder &)> fill) {
  auto ops = mlir::OpBuilder::atBlockEnd(module.getBody());
  auto function = ops.create<FuncOp>(ops.getUnknownLoc(), name, ops.getFunctionType({}, {}));
  ops.setInsertionPointToStart(function.addEntryBlock());
  ops.setInsertionPoint(ops.create<mlir::func::ReturnOp>(function.getLoc()));
  nn::Builder b(ops, mlir::NameLoc::get(ops.getStringAttr(name)));
  fill(function, b);
  return function;
}

static void reset(nn::Builder &b, nn::VariableOp variable) {
  mlir::ElementsAttr initial = variable.getInitial();
  auto splat = dyn_cast<mlir::SplatElementsAttr>(initial);
  b.location = variable.getLoc();
  if (splat)
    initial = splat.resizeSplat(splat.getType().clone(ArrayRef<int64_t>()));
  Value value = b.ops.create<nn::ConstantOp>(b.location, initial.getType(), initial);
  b.assign(variable.getName(),
           b.broadcast(value, Dims(variable.getInitial().getShapedType().getShape())));
}

namespace {
/// A weight that a gradient reaches, and where the backward pass stores that.
struct Trained {
  nn::VariableOp variable;
  nn::AssignOp gradient;
};
} // namespace

static SmallVector<Trained> findTrained(mlir::ModuleOp module) {
  llvm::StringMap<nn::AssignOp> assignments;
  module.walk([&](nn::AssignOp op) { assignments[op.getName()] = op; });
  SmallVector<Trained> trained;
  for (nn::VariableOp variable : module.getOps<nn::VariableOp>())
    if (nn::AssignOp gradient = assignments.lookup(nn::gradientName(variable.getName()));
        gradient && nn::isTrainable(variable))
      trained.push_back({variable, gradient});
  return trained;
}

static mlir::Type scalarType(mlir::ModuleOp module) {
  return tensorType(module.getContext(), ElementType::F32, {});
}

/// Lowers `scale`, if the gradients that it gives would have a norm over `most`.
static Value clip(mlir::ModuleOp module, nn::Builder &b, ValueRange gradients, Value scale,
                  double most) {
  Value squares = b.scalar(0);
  for (Value gradient : gradients)
    squares = b.add(
        squares, b.reshape(b.sum(b.mul(gradient, gradient), rowMajorOrder(rankOf(gradient))), {}));
  const Value norm = b.mul(b.map(Sqrt, squares), b.map(Abs, scale));
  constexpr const char *name = "gradient_norm";
  nn::declareVariable(module, b.location, name, nn::Role::Optimizer, norm.getType());
  b.assign(name, norm);
  return b.mul(scale, b.map(Min, {b.div(most, b.add(norm, 1e-6)), 1}));
}

static void fillUpdate(FuncOp function, nn::Builder &b, const AddOptimizerPassOptions &options) {
  auto module = function->getParentOfType<mlir::ModuleOp>();
  const SmallVector<Trained> trained = findTrained(module);
  const Value rate = appendInput(function, "learning_rate", scalarType(module));
  Value scale = appendInput(function, "gradient_scale", scalarType(module));
  const auto gradients = llvm::map_to_vector(trained, [&](Trained each) {
    return b.parameter(each.gradient.getName(), each.gradient.getValue().getType());
  });
  if (options.clipNorm > 0)
    scale = clip(module, b, gradients, scale, options.clipNorm);

  Optimizer optimizer(module, options, b, rate);
  for (auto [each, gradient] : llvm::zip(trained, gradients)) {
    nn::VariableOp variable = each.variable;
    b.location = variable.getLoc();
    const Value weight = b.parameter(variable.getName(), gradient.getType());
    b.assign(variable.getName(), optimizer.step(variable, weight, b.mul(gradient, scale)));
    b.assign(nn::gradientName(variable.getName()), b.full(shapeOf(weight), 0));
  }
}

/// Each sum starts from zeros instead, so the variables are not needed.
static void dropGradientVariables(mlir::ModuleOp module, FuncOp function) {
  const nn::StateLayout state(module);
  for (nn::ParameterOp op : llvm::make_early_inc_range(function.getOps<nn::ParameterOp>())) {
    if (nn::roleOf(state.slots.at(op.getName()).variable) != nn::Role::Gradient)
      continue;
    mlir::OpBuilder ops(op);
    op.replaceAllUsesWith(nn::Builder(ops, op.getLoc()).full(shapeOf(op), 0));
    op.erase();
  }
  for (nn::VariableOp variable : llvm::make_early_inc_range(module.getOps<nn::VariableOp>()))
    if (nn::roleOf(variable) == nn::Role::Gradient)
      variable.erase();
}

static void updateInBackward(mlir::ModuleOp module, const AddOptimizerPassOptions &options) {
  auto function = module.lookupSymbol<FuncOp>("forward");
  require(function && hasPause(function), "there is no backward pass to update the weights in");
  dropGradientVariables(module, function);
  mlir::OpBuilder ops(module.getContext());
  ops.setInsertionPointAfter(*function.getOps<nn::PauseOp>().begin());
  nn::Builder b(ops, mlir::NameLoc::get(ops.getStringAttr("update")));
  constexpr const char *rate = "learning_rate";
  nn::declareVariable(module, b.location, rate, nn::Role::Optimizer, scalarType(module));

  Optimizer optimizer(module, options, b, b.parameter(rate, scalarType(module)));
  for (auto [variable, gradient] : findTrained(module)) {
    ops.setInsertionPoint(gradient);
    b.location = variable.getLoc();
    const Value weight = b.parameter(variable.getName(), gradient.getValue().getType());
    const Value next = optimizer.step(variable, weight, gradient.getValue());
    // Fusion may move a step that reads the old weight past this point.
    ops.setInsertionPoint(function.front().getTerminator());
    b.assign(variable.getName(), next);
    gradient.erase();
  }
}

static void addEntries(mlir::ModuleOp module, const AddOptimizerPassOptions &options) {
  require(llvm::is_contained({"", "sgd", "adam", "adamw"}, options.kind),
          "there is no optimizer '{}'", options.kind);
  // It declares variables, which `init` must know.
  FuncOp update;
  if (!options.kind.empty() && options.inBackward)
    updateInBackward(module, options);
  else if (!options.kind.empty())
    update = addEntry(module, "update",
                      [&](FuncOp entry, nn::Builder &b) { fillUpdate(entry, b, options); });
  addEntry(module, "init", [&](FuncOp, nn::Builder &b) {
    for (nn::VariableOp variable : module.getOps<nn::VariableOp>())
      if (!variable.getFixed())
        reset(b, variable);
  });
  FuncOp last = addEntry(module, "zero_grad", [&](FuncOp, nn::Builder &b) {
    for (nn::VariableOp variable : module.getOps<nn::VariableOp>())
      if (nn::roleOf(variable) == nn::Role::Gradient)
        reset(b, variable);
  });
  if (update)
    update->moveAfter(last);
}

namespace {
struct AddOptimizerPass : impl::AddOptimizerPassBase<AddOptimizerPass> {
  using AddOptimizerPassBase::AddOptimizerPassBase;

  void runOnOperation() override {
    const AddOptimizerPassOptions options{kind,       momentum, weightDecay,
                                          beta1,      beta2,    epsilon,
                                          isNesterov, clipNorm, llvm::to_vector(groups),
                                          inBackward};
    if (failed(
            diagnoseErrors(getOperation().getLoc(), [&] { addEntries(getOperation(), options); })))
      signalPassFailure();
  }
};
} // namespace

} // namespace nncc
