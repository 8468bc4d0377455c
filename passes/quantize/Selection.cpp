#include "passes/quantize/Selection.h"

#include "runtime/kernels/Linear.h"

#include "llvm/ADT/SetVector.h"

namespace nncc::int8 {

using nn::IntegerRole, nn::integerRoleOf;

Value sourceOf(Value value) {
  while (auto view = value.getDefiningOp<nn::ViewOp>())
    value = view->getOperand(0);
  return value;
}

static FuncOp ownerOf(mlir::BlockArgument argument) {
  return cast<FuncOp>(argument.getOwner()->getParentOp());
}

std::optional<Range> rangeOf(Value value) {
  constexpr StringRef name = nn::NNDialect::rangeAttribute;
  Value source = sourceOf(value);
  auto argument = dyn_cast<mlir::BlockArgument>(source);
  auto range = argument ? ownerOf(argument).getArgAttrOfType<mlir::DenseF32ArrayAttr>(
                              argument.getArgNumber(), name)
                        : source.getDefiningOp()->getAttrOfType<mlir::DenseF32ArrayAttr>(name);
  if (!range || range.size() != 2 || !std::isfinite(range[0]) || !std::isfinite(range[1]))
    return std::nullopt;
  return Range{range[0], range[1]};
}

void setRange(Value source, Range range) {
  auto attribute = mlir::DenseF32ArrayAttr::get(source.getContext(), {range.low, range.high});
  if (auto argument = dyn_cast<mlir::BlockArgument>(source))
    ownerOf(argument).setArgAttr(argument.getArgNumber(), nn::NNDialect::rangeAttribute, attribute);
  else
    source.getDefiningOp()->setAttr(nn::NNDialect::rangeAttribute, attribute);
}

/// The number of products behind each of a layer's results.
static int64_t sumLength(Operation *op) {
  if (auto layer = dyn_cast<nn::LinearOp>(op))
    return elementCount(Dims(shapeOf(layer.getWeight())).subspan(1));
  return sizesOf(op->getOperand(0)).most().back();
}

static bool isCandidate(Operation *op) {
  if (integerRoleOf(op) != IntegerRole::Multiplies ||
      typeOf(op->getOperand(0)) != ElementType::F32 ||
      sumLength(op) > LinearLayer::longestIntegerSum ||
      sumLength(op) * plannedElementsOf(op->getResult(0)) == 0 ||
      nn::dependsOnlyOnConstants(op->getOperand(0)))
    return false;
  Value second = op->getOperand(1);
  return nn::dependsOnlyOnConstants(second) == isa<nn::LinearOp>(op) && !nn::findDequantize(second);
}

SmallVector<Value> tensorsToCalibrate(FuncOp function) {
  llvm::SetVector<Value, SmallVector<Value>> tensors;
  for (Operation &op : function.getOps()) {
    if (isCandidate(&op)) {
      tensors.insert(sourceOf(op.getOperand(0)));
      tensors.insert(isa<nn::LinearOp>(op) ? op.getResult(0) : sourceOf(op.getOperand(1)));
    } else if (integerRoleOf(&op) == IntegerRole::Joins &&
               typeOf(op.getResult(0)) == ElementType::F32 && !tensors.empty() &&
               !nn::dependsOnlyOnConstants(op.getResult(0))) {
      tensors.insert(op.getResult(0));
    }
  }
  return tensors.takeVector();
}

static bool wouldBeFaster(Operation *op, const llvm::SetVector<Operation *> &chosen) {
  // A product of two activations would spend its gain on quantizing both.
  auto layer = dyn_cast<nn::LinearOp>(op);
  if (!layer)
    return false;
  Shape weight = shapeOf(layer.getWeight());
  // A depthwise layer is bound by memory, and gains only if its input is int8 already.
  if (weight[1] == 1 && rowMajorLayout(layer.getInput()).shape[layer.getChannelAxis()] > 1)
    return chosen.contains(sourceOf(layer.getInput()).getDefiningOp());
  constexpr int64_t fewestChannels = 8, shortestSum = 16, fewestProducts = 1 << 15;
  return weight[0] >= fewestChannels && sumLength(op) >= shortestSum &&
         sumLength(op) * plannedElementsOf(layer.getResult()) >= fewestProducts;
}

static bool passesIntegersOn(Operation *op) {
  switch (integerRoleOf(op)) {
  case IntegerRole::Rearranges:
  case IntegerRole::Selects:
  case IntegerRole::Joins:
  case IntegerRole::Averages:
    return true;
  case IntegerRole::Converts:
  case IntegerRole::Multiplies:
  case IntegerRole::None:
    break;
  }
  return isa<nn::ViewOp>(op);
}

bool hasUnwantedZeroPoint(Operation *op) {
  std::optional<Range> input = rangeOf(op->getOperand(0));
  return input && activationGrid(*input).zero != 0 && !cast<nn::IntegerOp>(op).takesZeroPoint();
}

bool reaches(Operation *op, llvm::function_ref<bool(Operation *)> isGoal) {
  llvm::SetVector<Operation *> readers(op->user_begin(), op->user_end());
  for (size_t i = 0; i < readers.size(); ++i)
    if (passesIntegersOn(readers[i]))
      readers.insert_range(readers[i]->getUsers());
  return llvm::any_of(readers, isGoal);
}

bool isKeptFloat(Operation *op, const LowerInt8PassOptions &options) {
  return op->hasAttr(nn::NNDialect::noisyAttribute) ||
         llvm::any_of(nodeNames(op->getLoc()),
                      [&](StringRef name) { return llvm::is_contained(options.keepFloat, name); });
}

SmallVector<Operation *> chooseLayers(FuncOp function, const LowerInt8PassOptions &options) {
  llvm::SetVector<Operation *> chosen;
  for (Operation &op : function.getOps()) {
    if (!isCandidate(&op) || isKeptFloat(&op, options))
      continue;
    Value other = isa<nn::LinearOp>(op) ? op.getResult(0) : op.getOperand(1);
    if (!rangeOf(op.getOperand(0)) || !rangeOf(other) || hasUnwantedZeroPoint(&op))
      continue;
    if (options.force || wouldBeFaster(&op, chosen))
      chosen.insert(&op);
  }
  return llvm::to_vector(chosen);
}

/// A tensor that is all zeros may have any scale, and 1 harms nothing that is derived from it.
static float usableScale(double scale) {
  constexpr double smallest = 1e-20;
  return scale == 0 ? 1 : std::max(scale, smallest);
}

nn::Grid activationGrid(Range range) {
  double low = std::min(range.low, 0.0f), high = std::max(range.high, 0.0f);
  float scale = usableScale((high - low) / 255);
  return {scale, std::clamp<int64_t>(std::llround(-low / scale), 0, 255)};
}

nn::Grid symmetricGrid(std::span<const float> values, int limit) {
  float largest = 0;
  for (float value : values)
    largest = std::max(largest, std::abs(value));
  require(std::isfinite(largest), "a weight is infinite");
  return {usableScale(double{largest} / limit), 0};
}

} // namespace nncc::int8
