// Verifiers, views and folders.

#include "dialects/nn/Constants.h"
#include "dialects/nn/Dialect.h"
#include "runtime/kernels/Kernel.h"

using mlir::OpFoldResult;

namespace nncc::nn {

static bool isPermutation(ArrayRef<int64_t> axes, size_t rank) {
  return std::ranges::is_permutation(axes, rowMajorOrder(rank));
}

SmallVector<mlir::NamedAttribute> kernelAttributes(Operation *op) {
  mlir::NamedAttrList attributes;
  op->getName().populateInherentAttrs(op, attributes);
  return SmallVector<mlir::NamedAttribute>(attributes.getAttrs());
}

Call getCall(Operation *op) {
  Call call = makeCall(op->getName().stripDialect(), kernelAttributes(op));
  llvm::append_range(call.inputs, llvm::map_range(op->getOperands(), rowMajorLayout));
  llvm::append_range(call.outputs, llvm::map_range(op->getResults(), rowMajorLayout));
  return call;
}

SizedLayout resultLayout(Value result) {
  auto order =
      result.getDefiningOp()->getAttrOfType<mlir::DenseI64ArrayAttr>(NNDialect::orderAttribute);
  return order ? SizedLayout::dense(typeOf(result), sizesOf(result), order.asArrayRef())
               : sizedLayoutOf(result);
}

bool hasVaryingSizes(Operation *op) {
  return llvm::any_of(op->getOperands(), varies) || llvm::any_of(op->getResults(), varies) ||
         (isa<IotaOp, SliceOp>(op) && llvm::any_of(kernelAttributes(op), [](auto attribute) {
            return isa<SizesAttr>(attribute.getValue());
          }));
}

LogicalResult verifyKernelOp(Operation *op) {
  if (auto order = op->getAttrOfType<mlir::DenseI64ArrayAttr>(NNDialect::orderAttribute))
    for (Value result : op->getResults())
      if (!isPermutation(order, rankOf(result)))
        return op->emitOpError("has an order that is not a permutation of its axes");
  return diagnoseErrors(op->getLoc(), [&] { verify(getCall(op)); });
}

LogicalResult ConstantOp::verify() {
  return hasAllElements(getValue()) ? success() : emitOpError("lacks its data");
}

LogicalResult BatchNormOp::verify() {
  return diagnoseErrors(getLoc(), [&] {
    Shape shape = rowMajorLayout(getInput()).shape;
    require(getAxis() < shape.size(), "a tensor of rank {} has no axis {}", shape.size(),
            getAxis());
    for (auto [index, operand] : llvm::enumerate(getOperands())) {
      requireType(rowMajorLayout(operand), ElementType::F32, "tensor");
      if (index > 0)
        requireShape(rowMajorLayout(operand), {&shape[getAxis()], 1}, "statistic");
    }
  });
}

LogicalResult AffineOp::verify() {
  return diagnoseErrors(getLoc(), [&] {
    Shape shape = shapeOf(getInput()), small = shapeOf(getCentre());
    for (Value operand : getOperands())
      requireType(rowMajorLayout(operand), ElementType::F32, "tensor");
    require(small.size() == shape.size() && broadcastShapes(shape, small) == shape &&
                broadcastShapes(small, shapeOf(getScale())) == small &&
                broadcastShapes(small, shapeOf(getShift())) == small,
            "the scale and the shift must broadcast to the centre, and that to the input");
  });
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

/// A view that changes nothing is its input. Else, if it has just been changed, it is itself.
static OpFoldResult foldView(Operation *op, bool wasChanged) {
  Value input = op->getOperand(0);
  const SizedLayout layout = sizedLayoutOf(input);
  if (std::optional<SizedLayout> view = cast<ViewOp>(op).getView(layout);
      view && view->isArrangedLike(layout))
    return input;
  return wasChanged ? op->getResult(0) : OpFoldResult();
}

/// Makes `op` skip an operand that is a view of its own kind.
template <typename Op>
static Op skipTwin(Op op) {
  auto twin = op.getInput().template getDefiningOp<Op>();
  if (twin)
    op.getInputMutable().assign(twin.getInput());
  return twin;
}

LogicalResult ReshapeOp::verify() {
  if (getType().getNumElements() != getInput().getType().getNumElements())
    return emitError(
        text("cannot reshape {} to {}", sizesOf(getInput()).str(), sizesOf(getResult()).str()));
  return success();
}

std::optional<SizedLayout> ReshapeOp::getView(const SizedLayout &input) {
  return input.reshaped(sizesOf(getResult()));
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) { return foldView(*this, skipTwin(*this)); }

LogicalResult TransposeOp::verify() {
  if (!isPermutation(getPermutation(), rankOf(getInput())))
    return emitOpError("expected a permutation of the input's axes");
  if (sizesOf(getResult()) != sizesOf(getInput()).permuted(getPermutation()))
    return emitOpError("expected the result to have the permuted shape");
  return success();
}

std::optional<SizedLayout> TransposeOp::getView(const SizedLayout &input) {
  return input.transposed(getPermutation());
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  TransposeOp twin = skipTwin(*this);
  if (twin)
    setPermutation(permuted(twin.getPermutation(), getPermutation()));
  return foldView(*this, twin);
}

LogicalResult SliceOp::verify() {
  const Shape from = getInput().getType().getShape(), to = getType().getShape(),
              starts = getStarts().planned();
  if (to.size() != from.size() || starts.size() != from.size() || getSteps().size() != from.size())
    return emitOpError("expected a size, a start and a step for each axis of the input");
  for (auto [limit, size, start, step] : llvm::zip(from, to, starts, getSteps())) {
    auto last = start + static_cast<__int128>(size - 1) * step;
    if (start < 0 || start > limit || (size > 0 && (start == limit || last < 0 || last >= limit)))
      return emitOpError("reaches outside its input");
  }
  return success();
}

std::optional<SizedLayout> SliceOp::getView(const SizedLayout &input) {
  return input.sliced(getStarts(), getSteps(), sizesOf(getResult()));
}

OpFoldResult SliceOp::fold(FoldAdaptor) { return foldView(*this, false); }

LogicalResult BroadcastOp::verify() {
  return diagnoseErrors(getLoc(), [&] {
    const Sizes from = sizesOf(getInput()), to = sizesOf(getResult());
    require(broadcastSizes(from, to) == to, "cannot broadcast {} to {}", from.str(), to.str());
  });
}

std::optional<SizedLayout> BroadcastOp::getView(const SizedLayout &input) {
  return input.broadcastTo(sizesOf(getResult()));
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldView(*this, skipTwin(*this)); }

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

std::optional<Function> MapOp::getFunction() {
  const Program &program = getProgram().getValue();
  Function function = program.instructions.front().function;
  if (program == Program::of(function) && !getPieces() &&
      std::cmp_equal(getInputs().size(), arityOf(function)))
    return function;
  return std::nullopt;
}

OpFoldResult MapOp::fold(FoldAdaptor) {
  // With an order, it is a copy that a layout needs.
  if (getFunction() == Function::Identity && getInputs()[0].getType() == getType() &&
      !(*this)->hasAttr(NNDialect::orderAttribute))
    return getInputs()[0];
  return {};
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  for (Value input : getInputs())
    if (input.getType() == getType())
      return input;
  return {};
}

} // namespace nncc::nn
