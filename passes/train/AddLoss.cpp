#include "passes/train/Training.h"

#include "llvm/ADT/StringSwitch.h"

namespace nncc {

#define GEN_PASS_DEF_ADDLOSSPASS
#include "passes/Passes.h.inc"

using enum Function;

static void addSquaredError(FuncOp function, nn::Builder &b, Value output) {
  Value error = b.sub(output, appendInput(function, "label", output.getType()));
  double share = 1.0 / elementCount(shapeOf(output));
  b.ops.create<nn::HeadOp>(b.location, output, b.mul(error, 2 * share),
                           b.mul(b.total(b.mul(error, error)), share));
}

/// The axis that `view` moves the classes to, if they stay one axis.
static std::optional<int64_t> classesAfter(Operation *view, int64_t axis) {
  if (auto transpose = dyn_cast<nn::TransposeOp>(view))
    return llvm::find(transpose.getPermutation(), axis) - transpose.getPermutation().begin();
  Layout before = rowMajorLayout(view->getOperand(0)), after = rowMajorLayout(view->getResult(0));
  for (int64_t other = 0; other < std::ssize(after.shape); ++other)
    if (after.shape[other] == before.shape[axis] && after.strides[other] == before.strides[axis])
      return other;
  return std::nullopt;
}

/// Whether a softmax's groups lie along axis 1 after these views.
static bool endsOverClasses(nn::SoftmaxOp softmax, ArrayRef<Operation *> views) {
  auto axes = llvm::filter_to_vector(
      softmax.getAxes(), [&](int64_t axis) { return nn::sizeAlong(softmax, axis) > 1; });
  std::optional<int64_t> classes = axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
  for (Operation *view : views)
    classes = classes ? classesAfter(view, *classes) : std::nullopt;
  // Several axes may become one.
  Layout output =
      rowMajorLayout((views.empty() ? softmax.getOperation() : views.back())->getResult(0));
  std::optional<AxisSplit> split = splitAround(rowMajorLayout(softmax), softmax.getAxes());
  return classes == 1 || (llvm::all_of(views, llvm::IsaPred<nn::ReshapeOp>) && split &&
                          split->length == output.shape[1] && split->inner == output.strides[1]);
}

/// A model that ends in a softmax over the classes, or in its logarithm, must not get a second one.
static Value logitsOf(nn::Builder &b, Value output) {
  SmallVector<Operation *> views;
  Operation *op = output.getDefiningOp();
  for (; op; op = op->getOperand(0).getDefiningOp()) {
    auto map = dyn_cast<nn::MapOp>(op);
    if (isa<nn::ReshapeOp, nn::TransposeOp>(op))
      views.insert(views.begin(), op);
    else if (!map || !llvm::is_contained({Log, RoundToHalf, RoundToBfloat}, map.getFunction()))
      break;
  }
  auto softmax = dyn_cast_if_present<nn::SoftmaxOp>(op);
  if (!softmax)
    return output;
  if (!endsOverClasses(softmax, views)) {
    mlir::emitWarning(softmax.getLoc(), "this softmax is not over the classes, which are along the "
                                        "output's axis 1, so the loss adds another");
    return output;
  }
  Value logits = softmax.getInput();
  for (Operation *view : views) {
    Operation *copy = b.ops.clone(*view);
    copy->setOperand(0, logits);
    logits = copy->getResult(0);
  }
  return logits;
}

static void addCrossEntropy(FuncOp function, nn::Builder &b, Value output) {
  Shape shape = shapeOf(output), labels = shape;
  require(shape.size() >= 2 && shape[1] > 1,
          "cross-entropy needs an output with classes along axis 1, but '{}' is {}",
          outputName(function, 0), formatShape(shape));
  labels.erase(labels.begin() + 1);
  Value label =
      appendInput(function, "label", tensorType(function.getContext(), ElementType::I64, labels));
  label = b.reshape(label, {elementCount(labels)});
  b.location = label.getLoc();

  // Looking each label up among the classes checks it.
  constexpr double ignoredLabel = -100;
  Value classes = b.integers(rowMajorOrder(shape[1]));
  Value counts = b.map(NotEqual, {label, ignoredLabel});
  auto checked = b.kernel<nn::GatherOp>({classes, b.select(counts, label, 0.0)},
                                        b.attribute("axis", int64_t{0}));
  checked.setFromStart(true);

  labels.insert(labels.begin() + 1, 1);
  Value weight = b.reshape(b.cast(counts, ElementType::F32), labels);
  weight = b.div(weight, b.map(Max, {b.total(weight), 1}));
  Value isTarget = b.map(Equal, {b.cast(b.reshape(checked, labels), ElementType::F32),
                                 b.cast(b.alongAxis(classes, 1, shape.size()), ElementType::F32)});
  Value logits = logitsOf(b, output), logs = b.softmax(logits, {1}, /*takeLog=*/true);
  Value gradient = b.mul(b.sub(b.map(Exp, logs), b.select(isTarget, 1.0, 0.0)), weight);
  Value loss = b.map(Neg, b.total(b.mul(b.select(isTarget, logs, 0.0), weight)));
  b.ops.create<nn::HeadOp>(b.location, logits, gradient, loss);
}

static void takeAsLoss(FuncOp function, nn::Builder &b, Value output) {
  require(elementCount(shapeOf(output)) == 1,
          "--loss output needs a first output with one element, but '{}' is {}",
          outputName(function, 0), formatShape(shapeOf(output)));
  b.ops.create<nn::HeadOp>(b.location, output, b.full(shapeOf(output), 1), b.reshape(output, {}));
  // The head's loss is given under that name.
  if (outputName(function, 0) == "loss") {
    (void)function.eraseResult(0);
    function.front().getTerminator()->eraseOperand(0);
  }
}

static void addLoss(FuncOp function, const std::string &kind) {
  Operation *end = function.front().getTerminator();
  require(end->getNumOperands() > 0 && typeOf(end->getOperand(0)) == ElementType::F32,
          "--loss needs a model whose first output is floats; choose one with --output");
  const auto add = llvm::StringSwitch<decltype(&takeAsLoss)>(kind)
                       .Case("cross-entropy", addCrossEntropy)
                       .Case("mse", addSquaredError)
                       .Case("output", takeAsLoss)
                       .Default(nullptr);
  require(add != nullptr, "there is no loss '{}'", kind);
  if (end->getNumOperands() > 1 && outputName(function, 0) != "loss")
    mlir::emitRemark(function.getLoc(),
                     text("the loss is on the first output, '{}'", outputName(function, 0)));
  mlir::OpBuilder ops(end);
  nn::Builder b(ops, mlir::NameLoc::get(ops.getStringAttr("loss")));
  add(function, b, end->getOperand(0));
  for (mlir::OpOperand &result : end->getOpOperands())
    result.assign(ops.create<nn::StopGradientOp>(b.location, result.get().getType(), result.get()));
}

namespace {
struct AddLossPass : impl::AddLossPassBase<AddLossPass> {
  using AddLossPassBase::AddLossPassBase;

  void runOnOperation() override {
    if (failed(diagnoseErrors(getOperation().getLoc(),
                              [&] { addLoss(forwardOf(getOperation()), kind); })))
      signalPassFailure();
  }
};
} // namespace

} // namespace nncc
