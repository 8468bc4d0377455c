#include "dialects/nn/Backward.h"
#include "passes/train/Training.h"

#include "llvm/ADT/MapVector.h"

namespace nncc {

#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "passes/Passes.h.inc"

/// Leaves only the first read of each variable.
static llvm::MapVector<StringRef, Value> gatherParameters(FuncOp function) {
  llvm::MapVector<StringRef, Value> parameters;
  for (nn::ParameterOp op : llvm::to_vector(function.getOps<nn::ParameterOp>())) {
    auto [known, isNew] = parameters.try_emplace(op.getName(), op);
    if (!isNew) {
      op.replaceAllUsesWith(known->second);
      op.erase();
    }
  }
  return parameters;
}

/// Turns each `nn.track_moments` into arithmetic. A statistic that layers share is updated by each.
static void updateStatistics(FuncOp function) {
  llvm::MapVector<nn::ParameterOp, Value> latest;
  for (nn::TrackMomentsOp op : llvm::make_early_inc_range(function.getOps<nn::TrackMomentsOp>())) {
    mlir::OpBuilder ops(op);
    nn::Builder b(ops, op.getLoc());
    double momentum = op.getMomentum().convertToDouble();
    auto track = [&](Value running, Value batch) {
      if (auto parameter = running.getDefiningOp<nn::ParameterOp>()) {
        Value &value = latest.try_emplace(parameter, running).first->second;
        value = b.add(b.mul(value, momentum), b.mul(batch, 1 - momentum));
      }
    };
    track(op.getRunningMean(), op.getMean());
    track(op.getRunningVariance(), op.getVariance());
    op.erase();
  }
  mlir::OpBuilder ops(function.front().getTerminator());
  for (auto [parameter, value] : latest)
    nn::Builder(ops, parameter.getLoc()).assign(parameter.getName(), value);
}

static Value findInput(FuncOp function, const std::string &name) {
  std::vector<std::string> names;
  for (mlir::BlockArgument argument : function.getArguments()) {
    if (names.emplace_back(inputName(function, argument.getArgNumber())) != name)
      continue;
    require(typeOf(argument) == ElementType::F32,
            "--input-gradient: '{}' holds {}, which has no gradient", name,
            nameOf(typeOf(argument)));
    return argument;
  }
  fail("--input-gradient: the model has no input '{}'{}", name, suggestName(name, names));
}

static void removeMarkers(FuncOp function) {
  for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
    mlir::OpBuilder ops(&op);
    nn::Builder b(ops, op.getLoc());
    if (auto affine = dyn_cast<nn::AffineOp>(op))
      affine.replaceAllUsesWith(
          b.add(b.mul(b.sub(affine.getInput(), affine.getCentre()), affine.getScale()),
                affine.getShift()));
    if (isa<nn::StopGradientOp, nn::StraightThroughOp>(op))
      op.getResult(0).replaceAllUsesWith(op.getOperand(0));
    if (isa<nn::AffineOp, nn::StopGradientOp, nn::StraightThroughOp, nn::HeadOp>(op))
      op.erase();
  }
}

namespace {

class Differentiation {
public:
  Differentiation(mlir::ModuleOp module, ArrayRef<std::string> inputNames)
      : module(module), function(forwardOf(module)), ops(function.front().getTerminator()) {
    llvm::MapVector<StringRef, Value> parameters = gatherParameters(function);
    for (nn::VariableOp variable : module.getOps<nn::VariableOp>())
      if (nn::isTrainable(variable))
        weights.emplace_back(variable, parameters.lookup(variable.getName()));
    for (const std::string &name : inputNames)
      inputs[findInput(function, name)] = name;
  }

  LogicalResult run() {
    updateStatistics(function);
    reportLoss();
    auto forward = llvm::map_to_vector(function.front().without_terminator(),
                                       [](Operation &op) { return &op; });
    SmallVector<Value> sources(llvm::make_first_range(inputs));
    llvm::append_range(sources, llvm::make_second_range(weights));
    llvm::erase(sources, Value());
    require(!sources.empty(), "there is nothing to train: the model has no weights, or all are "
                              "frozen; for an input's gradient, pass --input-gradient NAME");

    nn::Backward b(ops, findActive(function, sources));
    ops.create<nn::PauseOp>(function.getLoc(), "backward", function.getNumArguments(),
                            function.getNumResults());
    start(b);
    for (Operation *op : llvm::reverse(forward))
      if (failed(diagnoseErrors(op->getLoc(), [&] { visit(op, b); })))
        return failure();
    for (const auto &[input, name] : inputs) {
      b.location = input.getLoc();
      Value gradient = b.take(input);
      appendOutput(function, nn::gradientName(name),
                   gradient ? gradient : b.full(shapeOf(input), 0));
    }
    removeMarkers(function);
    return success();
  }

private:
  void reportLoss() {
    Value sum;
    for (nn::HeadOp head : llvm::to_vector(function.getOps<nn::HeadOp>()))
      sum = sum ? nn::Builder(ops, head.getLoc()).add(sum, head.getLoss()) : head.getLoss();
    if (sum)
      appendOutput(function, "loss",
                   ops.create<nn::StopGradientOp>(sum.getLoc(), sum.getType(), sum));
  }

  void start(nn::Backward &b) {
    bool hasStart = false;
    for (auto [number, output] : llvm::enumerate(function.front().getTerminator()->getOperands())) {
      if (!b.wants(output))
        continue;
      b.give(output, appendInput(function, nn::gradientName(outputName(function, number)),
                                 output.getType()));
      hasStart = true;
    }
    for (nn::HeadOp head : function.getOps<nn::HeadOp>())
      hasStart = hasStart || b.wants(head.getInput());
    require(hasStart, "no gradient can reach a trainable weight from the model's outputs");

    // Each weight's sum starts from what earlier batches left.
    for (auto [variable, weight] : weights) {
      std::string name = nn::gradientName(variable.getName());
      b.location = variable.getLoc();
      nn::declareVariable(module, b.location, name, nn::Role::Gradient,
                          variable.getInitial().getType());
      if (weight)
        b.give(weight, b.parameter(name, weight.getType()));
    }
  }

  void visit(Operation *op, nn::Backward &b) {
    b.location = op->getLoc();
    if (auto head = dyn_cast<nn::HeadOp>(op))
      return b.give(head.getInput(), head.getGradient());
    if (llvm::none_of(op->getResults(), [&](Value result) { return b.hasGradient(result); }))
      return;
    if (auto weight = dyn_cast<nn::ParameterOp>(op)) {
      if (Value sum = b.take(weight); !sum.getDefiningOp<nn::ParameterOp>())
        b.assign(nn::gradientName(weight.getName()), sum);
      return;
    }
    auto differentiable = dyn_cast<nn::DifferentiableOp>(op);
    require(static_cast<bool>(differentiable),
            "'{}' has no gradient; --freeze the weights before it, or cut it off with --output",
            op->getName().stripDialect().str());
    differentiable.differentiate(b);
  }

  mlir::ModuleOp module;
  FuncOp function;
  mlir::OpBuilder ops;
  /// The trainable ones, each with its value if the function reads it.
  std::vector<std::pair<nn::VariableOp, Value>> weights;
  llvm::MapVector<Value, std::string> inputs;
};

struct DifferentiatePass : impl::DifferentiatePassBase<DifferentiatePass> {
  using DifferentiatePassBase::DifferentiatePassBase;

  void runOnOperation() override {
    LogicalResult result = failure();
    (void)diagnoseErrors(getOperation().getLoc(),
                         [&] { result = Differentiation(getOperation(), inputGradients).run(); });
    if (failed(result))
      signalPassFailure();
  }
};

} // namespace
} // namespace nncc
