#include "passes/train/Training.h"

#include "llvm/ADT/StringSet.h"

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

class AddOptimizerPass : public impl::AddOptimizerPassBase<AddOptimizerPass> {
  using AddOptimizerPassBase::AddOptimizerPassBase;

  void runOnOperation() override {
    if (failed(diagnoseErrors(getOperation().getLoc(), [&] { addEntries(getOperation()); })))
      signalPassFailure();
  }

  void addEntries(mlir::ModuleOp module) {
    require(kind.empty() || kind == "sgd" || kind == "adam", "there is no optimizer '{}'",
            kind.getValue());
    // It declares variables, which `init` must know.
    FuncOp update;
    if (!kind.empty())
      update =
          addEntry(module, "update", [&](FuncOp entry, nn::Builder &b) { fillUpdate(entry, b); });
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

  /// Declares a variable of the optimizer's, and gives it the value that `next` makes of its last.
  Value advance(nn::Builder &b, const std::string &name, mlir::Type type,
                llvm::function_ref<Value(Value)> next) {
    nn::declareVariable(getOperation(), b.location, name, nn::Role::Optimizer, type);
    Value value = next(b.parameter(name, type));
    b.assign(name, value);
    return value;
  }

  void fillUpdate(FuncOp function, nn::Builder &b) {
    mlir::Type scalar = tensorType(&getContext(), ElementType::F32, {});
    Value rate = appendInput(function, "learning_rate", scalar);
    Value scale = appendInput(function, "gradient_scale", scalar), correction;
    if (kind == "adam") {
      Value step = advance(b, "adam_step", scalar, [&](Value last) { return b.add(last, 1); });
      auto filled = [&](double beta) {
        return b.map(Neg, b.map(Expm1, b.mul(step, std::log(beta))));
      };
      rate = b.div(rate, filled(beta1));
      correction = b.div(1, b.map(Sqrt, filled(beta2)));
    }

    llvm::StringSet<> assigned;
    getOperation().walk([&](nn::AssignOp op) { assigned.insert(op.getName()); });
    for (nn::VariableOp variable : llvm::to_vector(getOperation().getOps<nn::VariableOp>())) {
      std::string name = variable.getName().str(), gradientName = nn::gradientName(name);
      if (!nn::isTrainable(variable) || !assigned.contains(gradientName))
        continue;
      b.location = variable.getLoc();
      Value weight = b.parameter(name, variable.getInitial().getType());
      Value gradient = b.mul(b.parameter(gradientName, weight.getType()), scale);
      if (double decay = weightDecay * variable.getDecayMultiplier().convertToDouble(); decay != 0)
        gradient = b.add(gradient, b.mul(weight, decay));
      Value direction =
          kind == "adam" ? adam(b, name, gradient, correction) : sgd(b, name, gradient);
      Value ownRate = b.mul(rate, variable.getRateMultiplier().convertToDouble());
      b.assign(name, b.sub(weight, b.mul(direction, ownRate)));
      b.assign(gradientName, b.full(shapeOf(weight), 0));
    }
  }

  Value sgd(nn::Builder &b, const std::string &name, Value gradient) {
    if (momentum == 0)
      return gradient;
    return advance(b, "momentum:" + name, gradient.getType(),
                   [&](Value last) { return b.add(b.mul(last, momentum.getValue()), gradient); });
  }

  Value adam(nn::Builder &b, const std::string &name, Value gradient, Value correction) {
    auto average = [&](const char *prefix, Value sample, double beta) {
      return advance(b, prefix + name, sample.getType(),
                     [&](Value last) { return b.add(b.mul(last, beta), b.mul(sample, 1 - beta)); });
    };
    Value mean = average("adam_mean:", gradient, beta1);
    Value variance = average("adam_variance:", b.mul(gradient, gradient), beta2);
    return b.div(mean, b.add(b.mul(b.map(Sqrt, variance), correction), epsilon.getValue()));
  }
};

} // namespace
} // namespace nncc
