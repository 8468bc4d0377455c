#include "passes/simplify/Match.h"
#include "passes/simplify/ScoreProgram.h"
#include "runtime/kernels/Attention.h"

namespace nncc {

#define GEN_PASS_DEF_FUSEATTENTIONPASS
#include "passes/Passes.h.inc"

using namespace match;
using enum Function;

static Value withoutRegrouping(Value value) {
  Value before = beforeRegrouping(value);
  return before && value.hasOneUse() ? before : value;
}

/// The softmax that `weights` are, and how they treat a query for which that gives NaN.
static std::pair<nn::SoftmaxOp, Attention::Guard> findSoftmax(Value weights) {
  Value plain;
  if (!map(Select, [](Value) { return true; }, number(0), any(plain))(weights))
    return {weights.getDefiningOp<nn::SoftmaxOp>(), Attention::None};
  auto softmax = plain.getDefiningOp<nn::SoftmaxOp>();
  if (!softmax)
    return {};
  Value condition = weights.getDefiningOp()->getOperand(0);
  auto isNan = condition.getDefiningOp<nn::MapOp>();
  if (isNan && isNan.getFunction() == NotEqual && isNan.getInputs()[0] == plain &&
      isNan.getInputs()[1] == plain)
    return {plain.hasNUses(3) ? softmax : nullptr, Attention::AnyNan};
  auto isEqual = condition.getDefiningOp<nn::MapOp>();
  if (!isEqual || isEqual.getFunction() != Equal || !plain.hasOneUse() ||
      nn::getScalar(isEqual.getInputs()[1]) != -INFINITY)
    return {};
  const Value scores = softmax.getInput();
  std::optional<Shape> axes = softmax.getAxes();
  const bool isGuard =
      reduction(Max, /*isAverage=*/false, axes, same(scores))(isEqual.getInputs()[0]);
  return {isGuard ? softmax : nullptr, Attention::SeesNoKey};
}

static bool multipliesFloats(nn::MatmulOp op) { return typeOf(op.getLhs()) == ElementType::F32; }

/// The product that leads to `scores` by maps of one function and by regroupings alone. `finest`
/// becomes the shape with the most axes on the way.
static nn::MatmulOp findProducts(Value scores, Sizes &finest, int depthLeft = 8) {
  auto found = scores.getDefiningOp<nn::MatmulOp>();
  SmallVector<Value> sources;
  if (Value before = beforeRegrouping(scores))
    sources = {before};
  else if (auto map = scores.getDefiningOp<nn::MapOp>(); map && map.getFunction())
    llvm::append_range(sources, map.getInputs());
  for (Value source : sources)
    if (!found && depthLeft > 0 && source.hasOneUse() && typeOf(source) == ElementType::F32 &&
        sizesOf(source).product() == sizesOf(scores).product() && rankOf(source) >= 2 &&
        nn::extentAlong(source, -1) == nn::extentAlong(scores, -1))
      found = findProducts(source, finest, depthLeft - 1);
  if (found && std::cmp_greater(rankOf(scores), finest.size()))
    finest = sizesOf(scores);
  return found;
}

/// If `value` is a view of something that `simplify` has a substitute for, the same view of that.
/// Otherwise `value`.
static Value substituteSource(nn::Builder &b, Value value,
                              llvm::function_ref<Value(Value)> simplify) {
  auto view = value.getDefiningOp<nn::ViewOp>();
  if (!view)
    return simplify(value);
  const Value source = substituteSource(b, view->getOperand(0), simplify);
  return source == view->getOperand(0) ? value : nn::cloneOn(view, b, source, source);
}

/// Moves any constant factors of `operand` into `scale`.
static Value takeFactors(nn::Builder &b, Value operand, float &scale) {
  return substituteSource(b, operand, [&](Value source) {
    Value rest;
    float factor = 1;
    const bool isScaled =
        mul(any(rest), anyScalar(factor))(source) && rest.getType() == source.getType();
    return isScaled ? takeFactors(b, rest, scale *= factor) : source;
  });
}

/// State in float16 is read as it is.
static Value withoutWidening(Value value) {
  auto cast = value.getDefiningOp<nn::MapOp>();
  const bool widens =
      cast && cast.getFunction() == Identity && typeOf(cast.getInputs()[0]) == ElementType::F16;
  return widens ? cast.getInputs()[0] : value;
}

static Sizes withBatch(Sizes batch, Value matrices) {
  batch.insert(batch.end(), {nn::extentAlong(matrices, -2), nn::extentAlong(matrices, -1)});
  return batch;
}

static Sizes batchOf(const Sizes &matrices) { return matrices.part(0, matrices.size() - 2); }

static void fuse(nn::MatmulOp weighing) {
  Value weights = withoutRegrouping(weighing.getLhs());
  auto [softmax, guard] = findSoftmax(weights);
  if (!softmax || !weights.hasOneUse() || softmax.getLog() ||
      softmax.getAxes() != ArrayRef<int64_t>(rankOf(softmax) - 1) ||
      sizesOf(softmax) != sizesOf(weights))
    return;
  Sizes shape = sizesOf(weighing.getLhs());
  nn::MatmulOp products = findProducts(softmax.getInput(), shape);
  if (!products || !multipliesFloats(products) || !multipliesFloats(weighing))
    return;

  mlir::OpBuilder ops(weighing);
  nn::Builder b(ops, ops.getFusedLoc({products.getLoc(), softmax.getLoc(), weighing.getLoc()}));
  float scale = 1;
  SmallVector<Value> operands = {takeFactors(b, products.getLhs(), scale),
                                 takeFactors(b, b.transposeMatrices(products.getRhs()), scale),
                                 weighing.getRhs()};

  // Repeated heads are a broadcast with one more axis. In that shape they need no copy.
  for (Value operand : operands)
    if (Value before = beforeRegrouping(operand); before &&
                                                  before.getDefiningOp<nn::BroadcastOp>() &&
                                                  std::cmp_greater(rankOf(before), shape.size()))
      shape = withBatch(batchOf(sizesOf(before)), softmax);
  const std::optional<ScoreProgram> scoring =
      ScoreProgram::between(b, products, scale, softmax.getInput(), shape);
  if (!scoring)
    return;

  for (Value &operand : operands)
    operand = b.reshape(operand, withBatch(batchOf(shape), operand));
  for (Value &operand : llvm::drop_begin(operands))
    operand = substituteSource(b, operand, withoutWidening);
  operands.append(scoring->terms);
  Value result = b.kernel<nn::AttentionOp>(
      operands, {b.attribute("program", scoring->program), b.attribute("guard", int64_t{guard})});
  weighing.replaceAllUsesWith(b.reshape(result, sizesOf(weighing)));
}

namespace {
struct FuseAttentionPass : impl::FuseAttentionPassBase<FuseAttentionPass> {
  void runOnOperation() override {
    llvm::for_each(llvm::to_vector(getOperation().getOps<nn::MatmulOp>()), fuse);
    // This removes what is no longer read.
    rewrite(getOperation());
  }
};
} // namespace

} // namespace nncc
