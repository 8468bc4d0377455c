#include "compiler/import/Training.h"

#include "compiler/import/Layers.h"
#include "dialects/nn/Variables.h"

namespace nncc::training {

// Attributes of a marked constant. Those in `hints` go on to its variable.
static constexpr llvm::StringLiteral hintsAttribute = "nn.hints",
                                     statisticAttribute = "nn.statistic";

void markWeight(Value constant, const std::string &name, const WeightHints &hints) {
  mlir::Builder attributes(constant.getContext());
  mlir::NamedAttrList list;
  if (hints.isFixed || typeOf(constant) != ElementType::F32)
    list.set("fixed", attributes.getUnitAttr());
  if (hints.rateMultiplier != 1)
    list.set("rate_multiplier", attributes.getF32FloatAttr(hints.rateMultiplier));
  if (hints.decayMultiplier != 1)
    list.set("decay_multiplier", attributes.getF32FloatAttr(hints.decayMultiplier));
  Operation *op = constant.getDefiningOp();
  op->setAttr(nn::NNDialect::nameAttribute, attributes.getStringAttr(name));
  op->setAttr(hintsAttribute, list.getDictionary(op->getContext()));
}

void markStatistic(Value value) {
  if (Operation *op = value.getDefiningOp(); op && op->hasAttr(hintsAttribute))
    op->setAttr(statisticAttribute, mlir::UnitAttr::get(op->getContext()));
}

Value batchNorm(nn::Builder &b, Value input, Value scale, Value bias, Value runningMean,
                Value runningVariance, int64_t axis, float epsilon, float momentum,
                bool isUnbiased) {
  axis = compose::checkStatistics(input, {scale, bias, runningMean, runningVariance}, axis);
  Shape others = rowMajorOrder(rankOf(input));
  std::erase(others, axis);
  nn::MomentsOp moments = b.moments(input, others);
  Shape vector = shapeOf(scale), column = shapeOf(moments.getMean());
  Value variance = b.reshape(moments.getVariance(), vector);
  if (isUnbiased) {
    const double count = elementCount(permuted(shapeOf(input), others));
    require(count > 1, "to train, a batch norm needs more than one value for each channel");
    variance = b.mul(variance, count / (count - 1));
  }
  b.ops.create<nn::TrackMomentsOp>(b.location, runningMean, runningVariance,
                                   b.reshape(moments.getMean(), vector), variance,
                                   llvm::APFloat(momentum));
  return b.standardize(input, moments, epsilon, b.reshape(scale, column), b.reshape(bias, column));
}

Value seed(nn::Builder &b) {
  // It moves on before it is used, so that a step that is computed again sees the same seed.
  return b.add(
      b.parameter(nn::NNDialect::seedName, tensorType(b.ops.getContext(), ElementType::I64, {})),
      1);
}

Value dropout(nn::Builder &b, Value input, float probability) {
  if (probability == 0)
    return input;
  return b.kernel<nn::DropoutOp>({input, seed(b)}, {b.attribute("probability", probability),
                                                    b.attribute("stream", int64_t{0})});
}

Value stopGradient(nn::Builder &b, Value input) {
  return b.ops.create<nn::StopGradientOp>(b.location, input.getType(), input);
}

static void shareSeed(mlir::ModuleOp module) {
  Value first;
  module.walk([&](nn::ParameterOp op) {
    if (op.getName() != nn::NNDialect::seedName)
      return;
    Value next = op->user_begin()->getResult(0);
    if (first)
      return next.replaceAllUsesWith(first);
    first = next;
    nn::declareVariable(module, next.getLoc(), nn::NNDialect::seedName, nn::Role::Seed,
                        next.getType());
    mlir::OpBuilder ops(module.getContext());
    ops.setInsertionPointAfterValue(next);
    ops.create<nn::AssignOp>(next.getLoc(), nn::NNDialect::seedName, next);
  });
  int64_t stream = 0;
  module.walk([&](nn::DropoutOp op) { op.setStream(stream++); });
}

void declareVariables(mlir::ModuleOp module) {
  llvm::StringMap<nn::VariableOp> variables;
  module.walk([&](nn::ConstantOp op) {
    auto hints = op->getAttrOfType<mlir::DictionaryAttr>(hintsAttribute);
    if (!hints)
      return;
    StringRef name = op->getAttrOfType<mlir::StringAttr>(nn::NNDialect::nameAttribute);
    nn::VariableOp &variable = variables[name];
    if (!variable) {
      variable = nn::declareVariable(
          module, op.getLoc(), name,
          op->hasAttr(statisticAttribute) ? nn::Role::Statistic : nn::Role::Weight, op.getValue());
      for (mlir::NamedAttribute hint : hints)
        variable->setAttr(hint.getName(), hint.getValue());
      // Such a weight has decided a shape, or is ignored.
      if (op->use_empty())
        variable.setFixed(true);
    }
    mlir::OpBuilder ops(op);
    op.replaceAllUsesWith(nn::Builder(ops, op.getLoc()).parameter(name, op.getType()));
    op.erase();
  });
  shareSeed(module);
}

} // namespace nncc::training
