// The operators that end a network: each gives a prediction, and starts the backward pass by a rule
// of its own.

#include "compiler/import/Tensors.h"
#include "compiler/import/Training.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

using enum Function;

static Value indicator(Builder &b, Function comparison, const Builder::Operand &x,
                       const Builder::Operand &y) {
  return b.cast(b.map(comparison, {x, y}), ElementType::F32);
}

static Value mean(Builder &b, Value tensor) {
  return b.mul(b.total(tensor), 1.0 / elementCount(shapeOf(tensor)));
}

/// The node's label, in `shape` unless the user gave it another with as many elements.
static Value readLabel(Node &node, Builder &b, const Shape &shape) {
  return b.cast(node.anyWeight(1, shape, WeightRole::State), ElementType::F32);
}

static Value fitLabel(Builder &b, Value label, const Shape &shape) {
  require(elementCount(shapeOf(label)) == elementCount(shape),
          "the label has shape {}, but must have {} elements; check --shape",
          formatShape(shapeOf(label)), elementCount(shape));
  return b.reshape(label, shape);
}

static Value finishHead(Builder &b, Value input, Value prediction, Value gradient, Value loss) {
  b.ops.create<nn::HeadOp>(b.location, input, gradient, loss);
  return training::stopGradient(b, prediction);
}

namespace {

/// What a `SoftmaxOutput` aims at, for scores shaped rows x classes x positions.
struct Target {
  Value distribution;
  /// Whether each row and position counts, and what the gradient is divided by.
  Builder::Operand counts = 1.0, divisor = 1.0;
};

} // namespace

static Target classTarget(Node &node, Builder &b, Value label, const Shape &grid,
                          bool perPosition) {
  auto [rows, classes, positions] = std::tuple(grid[0], grid[1], grid[2]);
  label = b.map(Trunc, fitLabel(b, label, {rows, 1, positions}));
  Value isTarget = indicator(b, Equal, label,
                             b.alongAxis(compose::range(b, 0, 1, classes, ElementType::F32), 1, 3));
  Value isValid = indicator(b, NotEqual, label, std::trunc(node.real("ignore_label", -1)));

  Target target{isTarget};
  if (double alpha = node.real("smooth_alpha", 0); alpha != 0 && !perPosition)
    target.distribution = b.select(isTarget, 1 - alpha, alpha / (classes - 1));
  if (node.boolean("use_ignore"))
    target.counts = isValid;
  std::string normalization = node.choice("normalization", {"null", "batch", "valid"});
  if (normalization == "valid")
    target.divisor = b.map(Max, {b.total(isValid), 1});
  else
    target.divisor = static_cast<double>((normalization == "batch" ? rows : 1) * positions);
  return target;
}

static Value softmaxOutput(Node &node, Builder &b) {
  node.ignore(
      {"grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha"});
  bool perPosition = node.boolean("multi_output"), onLastAxis = node.boolean("preserve_shape");
  Value input = node.input();
  Shape axes = nn::resolveAxes(perPosition  ? Shape{1}
                               : onLastAxis ? Shape{-1}
                                            : nn::axesFrom(1, rankOf(input)),
                               rankOf(input));
  Value prediction = b.softmax(input, axes);
  if (!node.mode.usesHeads)
    return prediction;

  Shape shape = shapeOf(input);
  require(shape.size() > 1, "expected a batch of scores, got {}", formatShape(shape));
  Shape grid = {elementCount(Dims(shape).first(axes.front())), elementCount(permuted(shape, axes)),
                elementCount(Dims(shape).subspan(axes.back() + 1))};
  Value label = readLabel(node, b,
                          perPosition  ? Shape{grid[0], grid[2]}
                          : onLastAxis ? Shape(shape.begin(), shape.end() - 1)
                                       : Shape{grid[0]});
  Target target = shapeOf(label) == shape ? Target{b.reshape(label, grid)}
                                          : classTarget(node, b, label, grid, perPosition);
  Value probabilities = b.reshape(prediction, grid);
  Value factor = b.div(b.mul(target.counts, node.real("grad_scale", 1)), target.divisor);
  Value gradient = b.reshape(b.mul(b.sub(probabilities, target.distribution), factor), shape);
  // The gradient that is given is multiplied by the head's own.
  if (node.boolean("out_grad"))
    return b.straightThrough(prediction, b.mul(input, training::stopGradient(b, gradient)));
  Value logs = b.map(Log, b.map(Max, {probabilities, std::numeric_limits<float>::min()}));
  Value losses = b.mul(b.reduce(Add, b.mul(logs, target.distribution), {1}), target.counts);
  return finishHead(b, input, prediction, gradient, b.map(Neg, mean(b, losses)));
}

static Value regressionOutput(Node &node, Builder &b) {
  double scale = node.real("grad_scale", 1);
  bool isLogistic = node.source.op.starts_with("Logistic"),
       isAbsolute = node.source.op.starts_with("MAE");
  Value input = node.input(), prediction = isLogistic ? b.map(Sigmoid, input) : input;
  if (!node.mode.usesHeads)
    return prediction;
  Shape shape = shapeOf(input);
  bool isColumn = shape.size() == 2 && shape[1] == 1;
  Value label = fitLabel(b, readLabel(node, b, isColumn ? Shape{shape[0]} : shape), shape);
  Value error = b.sub(prediction, label);
  Value losses = isLogistic   ? b.sub(b.map(Softplus, input), b.mul(input, label))
                 : isAbsolute ? b.map(Abs, error)
                              : b.mul(error, error);
  Value slope = isAbsolute ? b.select(b.map(Less, {0.0, error}), 1.0, -1.0) : error;
  return finishHead(b, input, prediction,
                    b.mul(slope, scale * nn::sizeAlong(input, 0) / elementCount(shape)),
                    mean(b, losses));
}

static Value svmOutput(Node &node, Builder &b) {
  double margin = node.real("margin", 1), scale = node.real("regularization_coefficient", 1);
  bool isLinear = node.boolean("use_linear");
  Value input = node.input();
  if (!node.mode.usesHeads)
    return input;
  Shape rows = shapeOf(input);
  Value classes = compose::positionsAlong(b, input, -1, ElementType::F32);
  rows.pop_back();
  Value label = compose::unsqueeze(b, fitLabel(b, readLabel(node, b, rows), rows), {-1});
  Value sign = b.select(b.map(Equal, {b.map(Trunc, label), classes}), -1.0, 1.0);
  Value shortfall = b.map(Relu, b.add(b.mul(input, sign), margin));
  Value slope = isLinear ? b.map(Sign, shortfall) : b.mul(shortfall, 2);
  return finishHead(b, input, input, b.mul(b.mul(slope, sign), scale),
                    mean(b, isLinear ? shortfall : b.mul(shortfall, shortfall)));
}

static Value makeLoss(Node &node, Builder &b) {
  double scale = node.real("grad_scale", 1), threshold = node.real("valid_thresh", 0);
  std::string normalization = node.choice("normalization", {"null", "batch", "valid"});
  Value input = node.input();
  if (!node.mode.usesHeads)
    return input;
  // MXNet's batch is everything but the last axis.
  Shape shape = shapeOf(input);
  Builder::Operand divisor = 1.0;
  if (normalization == "valid")
    divisor = b.map(Max, {b.total(indicator(b, Less, threshold, input)), 1});
  else if (normalization == "batch" && !shape.empty())
    divisor = static_cast<double>(elementCount(Dims(shape).first(shape.size() - 1)));
  return finishHead(b, input, input, b.broadcast(b.div(scale, divisor), shape), mean(b, input));
}

void addLossOperators(OperatorTable &table) {
  table.add("SoftmaxOutput Softmax", softmaxOutput).usedInputs = 1;
  for (StringRef name :
       {"LinearRegressionOutput", "MAERegressionOutput", "LogisticRegressionOutput"})
    table.add(name, regressionOutput).usedInputs = 1;
  table.add("SVMOutput", svmOutput).usedInputs = 1;
  table.add("MakeLoss", makeLoss);
  table.add("make_loss", makeLoss).outputNames = {"loss"};
  table.add("BlockGrad stop_gradient _npx_stop_gradient", [](Node &node, Builder &b) {
    return node.mode.trains ? training::stopGradient(b, node.input()) : node.input();
  });
}

} // namespace nncc::mxnet
