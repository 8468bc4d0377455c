// The gradients of layers with a weight, of pooling, and of normalization.

#include "dialects/nn/Backward.h"

namespace nncc::nn {

using enum Function;
using Attributes = SmallVector<mlir::NamedAttribute>;

static Shape spatialSizes(Value tensor) {
  Shape shape = shapeOf(tensor);
  return {shape.begin() + 2, shape.end()};
}

/// Passes a layer's gradient to its bias and residual, and returns it.
static Value takeThroughEpilogue(LinearOp layer, Backward &b) {
  require(!layer.getActivationAttr(), "a layer with a fused activation has no gradient");
  Value dy = b.take(layer.getResult());
  if (layer.getResidual())
    b.give(layer.getResidual(), dy);
  b.give(layer.getBias(), [&] {
    Shape axes = rowMajorOrder(rankOf(dy));
    std::erase(axes, layer.getChannelAxis());
    return b.reshape(b.sum(dy, axes), shapeOf(layer.getBias()));
  });
  return dy;
}

/// Exchanges a weight's input and output channels within each group.
static Value swapChannels(Builder &b, Value weight, int64_t groups) {
  Shape shape = shapeOf(weight);
  Value grouped =
      b.reshape(weight, {groups, shape[0] / groups, shape[1], elementCount(spatialSizes(weight))});
  std::tie(shape[0], shape[1]) = std::pair(shape[1] * groups, shape[0] / groups);
  return b.reshape(b.transpose(grouped, {0, 2, 1, 3}), shape);
}

/// The window and the groups of a convolution, and `more`.
static Attributes geometryOf(Operation *op, ArrayRef<mlir::NamedAttribute> more = {}) {
  Attributes attributes(more);
  for (StringRef name : {"strides", "dilations", "pads", "groups"})
    attributes.emplace_back(name, op->getAttr(name));
  return attributes;
}

/// The layer of the opposite kind, which takes `dy` back to the input of `op`.
template <typename Opposite, typename Op>
static Value runBackwards(Op op, Backward &b, Value dy, ArrayRef<mlir::NamedAttribute> more = {}) {
  Value weight = swapChannels(b, op.getWeight(), op.getGroups());
  return b.kernel<Opposite>({dy, weight, b.full({sizeAlong(weight, 0)}, 0)}, geometryOf(op, more));
}

template <typename Op>
static Value weightGradient(Op op, Backward &b, Value image, Value gradient) {
  return b.kernel<ConvWeightGradientOp>(
      {image, gradient}, geometryOf(op, b.attribute("kernel", spatialSizes(op.getWeight()))));
}

// The weight goes first, so that the input can be freed before its gradient needs room.

void ConvOp::differentiate(Backward &b) {
  Value dy = takeThroughEpilogue(*this, b);
  b.give(getWeight(), [&] { return weightGradient(*this, b, getInput(), dy); });
  b.give(getInput(), [&] {
    Window window = LinearLayer(getCall(*this)).window;
    Shape unreached = spatialSizes(getInput());
    for (auto [axis, size] : llvm::enumerate(unreached))
      size = (window.padsBefore[axis] + size + window.padsAfter[axis] - window.extent(axis)) %
             window.strides[axis];
    return runBackwards<ConvTransposeOp>(*this, b, dy, b.attribute("output_padding", unreached));
  });
}

void ConvTransposeOp::differentiate(Backward &b) {
  Value dy = takeThroughEpilogue(*this, b);
  b.give(getWeight(),
         [&] { return swapChannels(b, weightGradient(*this, b, dy, getInput()), getGroups()); });
  b.give(getInput(), [&] {
    // A wide output padding has room for more windows than there were.
    Value dx = runBackwards<ConvOp>(*this, b, dy);
    for (int64_t axis = 2; axis < rankOf(dx); ++axis)
      dx = b.slice(dx, axis, 0, sizeAlong(getInput(), axis));
    return dx;
  });
}

static Value multiply(Builder &b, Value lhs, Value rhs) { return b.kernel<MatmulOp>({lhs, rhs}); }

void DenseOp::differentiate(Backward &b) {
  Value dy = takeThroughEpilogue(*this, b);
  auto asMatrix = [&](Value rows) {
    Shape shape = shapeOf(rows);
    return b.reshape(rows, {elementCount(Dims(shape).first(shape.size() - 1)), shape.back()});
  };
  b.give(getWeight(),
         [&] { return multiply(b, b.transposeMatrices(asMatrix(dy)), asMatrix(getInput())); });
  b.give(getInput(), [&] { return b.dense(dy, b.transposeMatrices(getWeight())); });
}

void CodedDenseOp::differentiate(Backward &b) {
  Attributes attributes = {{"coding", getCodingAttr()}};
  if (!getTransposed())
    attributes.emplace_back("transposed", b.ops.getUnitAttr());
  b.give(getInput(), b.kernel<CodedDenseOp>({b.take(*this), getCoded()}, attributes).getResult());
}

void MatmulOp::differentiate(Backward &b) {
  Value dy = b.take(*this);
  b.give(getRhs(), [&] { return multiply(b, b.transposeMatrices(getLhs()), dy); });
  b.give(getLhs(), [&] { return multiply(b, dy, b.transposeMatrices(getRhs())); });
}

static Attributes poolGradientAttributes(Operation *op, Builder &b) {
  Attributes attributes = kernelAttributes(op);
  attributes.push_back(b.attribute("sizes", spatialSizes(op->getOperand(0))));
  return attributes;
}

void MaxPoolOp::differentiate(Backward &b) {
  mlir::OpBuilder forward(*this);
  auto pool = Builder(forward, getLoc()).kernel<ArgMaxPoolOp>(getInput(), kernelAttributes(*this));
  b.give(getInput(), b.kernel<MaxPoolGradientOp>({b.take(*this), pool.getTaps()},
                                                 poolGradientAttributes(*this, b))
                         .getResult());
  getResult().replaceAllUsesWith(pool.getValues());
}

void AvgPoolOp::differentiate(Backward &b) {
  b.give(getInput(),
         b.kernel<AvgPoolGradientOp>(b.take(*this), poolGradientAttributes(*this, b)).getResult());
}

/// As in torchvision and MXNet, the boxes get none.
void RoiAlignOp::differentiate(Backward &b) {
  require(!getLargest(), "ROI align has a gradient only where it averages");
  Attributes attributes = kernelAttributes(*this);
  attributes.push_back(b.attribute("sizes", shapeOf(getImages())));
  const Value dy = b.take(*this);
  b.give(getImages(), [&]() -> Value {
    return b.kernel<RoiAlignGradientOp>({dy, getBoxes(), getImageNumbers()}, attributes);
  });
}

void MomentsOp::differentiate(Backward &b) {
  double share = 1.0 / elementCount(permuted(shapeOf(getInput()), getAxes()));
  Value byMean = b.take(getMean()), byVariance = b.take(getVariance());
  Value gradient = byMean ? b.mul(byMean, share) : b.scalar(0);
  if (byVariance)
    gradient = b.add(b.mul(b.sub(getInput(), getMean()), b.mul(byVariance, 2 * share)), gradient);
  b.give(getInput(), gradient);
}

void AffineOp::differentiate(Backward &b) {
  Value dy = b.take(*this);
  Shape axes = rowMajorOrder(rankOf(dy));
  std::erase_if(axes, [&](int64_t axis) { return sizeAlong(getCentre(), axis) != 1; });

  using Argument = Program::Argument;
  Program program = Program::of(Identity);
  Argument centred = program.append(Sub, {{Argument::Input, 1}, {Argument::Input, 2}});
  Argument product = program.append(Mul, {{Argument::Input, 0}, centred});
  auto sums = b.kernel<MapSumOp>({dy, getInput(), getCentre()},
                                 {b.attribute("program", program), b.attribute("axes", axes),
                                  b.attribute("sums", Shape{0, product.index})});
  b.give(getShift(), sums.getResult(0));
  b.give(getScale(), sums.getResult(1));
  b.give(getCentre(), [&] { return b.map(Neg, b.mul(sums.getResult(0), getScale())); });
  b.give(getInput(), [&] { return b.mul(dy, getScale()); });
}

void SoftmaxOp::differentiate(Backward &b) {
  Value y = getResult(), dy = b.take(y);
  // A row that is all masked out is NaN. A model that then selects another value wants no gradient.
  bool isGuarded = llvm::any_of(y.getUsers(), [](Operation *user) {
    auto map = dyn_cast<MapOp>(user);
    return map && map.getFunction() == Function::Select;
  });
  Value shares = getLog() ? b.map(Function::Exp, y) : y;
  if (isGuarded)
    shares = b.select(b.map(Function::Equal, {shares, shares}), shares, 0.0);
  b.give(getInput(), getLog() ? b.sub(dy, b.mul(shares, b.sum(dy, getAxes())))
                              : b.mul(shares, b.sub(dy, b.sum(b.mul(dy, shares), getAxes()))));
}

void DropoutOp::differentiate(Backward &b) {
  b.give(getInput(),
         b.kernel<DropoutOp>({b.take(*this), getSeed()}, kernelAttributes(*this)).getResult());
}

} // namespace nncc::nn
