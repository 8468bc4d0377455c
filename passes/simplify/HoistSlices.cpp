#include "dialects/nn/Builder.h"
#include "passes/Passes.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

#define GEN_PASS_DEF_HOISTSLICESPASS
#include "passes/Passes.h.inc"

/// For each operand of an op, the axis that its result's follows, if any does.
using SourceAxes = SmallVector<std::optional<size_t>>;

/// The one axis along which a slice leaves something out, if it takes consecutive elements there.
static std::optional<size_t> axisCutBy(nn::SliceOp slice) {
  const Sizes whole = sizesOf(slice.getInput()), part = sizesOf(slice), starts = slice.getStarts();
  SmallVector<size_t> axes;
  for (size_t axis = 0; axis < whole.size(); ++axis)
    if (starts[axis] != 0 || part[axis] != whole[axis] || slice.getSteps()[axis] != 1)
      axes.push_back(axis);
  if (axes.size() != 1 || slice.getSteps()[axes[0]] != 1)
    return std::nullopt;
  // Otherwise it only names a size that a run checks to be equal.
  const bool isSmaller = starts[axes[0]] != 0 || part[axes[0]].planned() < whole[axes[0]].planned();
  return isSmaller ? std::optional(axes[0]) : std::nullopt;
}

static std::optional<SourceAxes> sourceAxesOf(Operation *op, size_t axis) {
  const Sizes result = sizesOf(op->getResult(0));
  if (auto transpose = dyn_cast<nn::TransposeOp>(op))
    return SourceAxes{transpose.getPermutation()[axis]};
  if (auto reshape = dyn_cast<nn::ReshapeOp>(op)) {
    const Sizes input = sizesOf(reshape.getInput());
    for (size_t source = 0; source < input.size(); ++source)
      if (input[source] == result[axis] &&
          input.part(0, source).product() == result.part(0, axis).product())
        return SourceAxes{source};
  }
  if (!isa<nn::KernelOp>(op))
    return std::nullopt;

  const Call call = nn::getCall(op);
  const Reaches reaches = reachesOf(call, axis);
  const bool hasWindow = findKernel(call.kernel).narrowAttributes && !isa<nn::DenseOp>(op);
  if (!reaches || hasWindow)
    return std::nullopt;
  SourceAxes axes;
  for (auto [operand, reach] : llvm::zip(op->getOperands(), *reaches)) {
    if (reach.axis && (!reach.isOneToOne() || sizesOf(operand)[*reach.axis] != result[axis]))
      return std::nullopt;
    axes.push_back(reach.axis);
  }
  return axes;
}

static LogicalResult hoistSlice(nn::SliceOp slice, PatternRewriter &rewriter) {
  Operation *producer = slice.getInput().getDefiningOp();
  auto isAlike = [&](Operation *user) {
    auto other = dyn_cast<nn::SliceOp>(user);
    return other && other.getType() == slice.getType() &&
           other.getProperties() == slice.getProperties();
  };
  const std::optional<size_t> axis = axisCutBy(slice);
  if (!axis || !producer || producer->getNumResults() != 1 ||
      !llvm::all_of(producer->getUsers(), isAlike))
    return failure();
  const std::optional<SourceAxes> sources = sourceAxesOf(producer, *axis);
  if (!sources)
    return failure();

  // Any symbol of the slice's is defined by the time of the first of its kind.
  const auto twins = llvm::to_vector(producer->getUsers());
  rewriter.setInsertionPoint(
      *llvm::min_element(twins, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); }));
  nn::Builder b(rewriter, producer->getLoc());
  SmallVector<Value> operands = producer->getOperands();
  for (auto [operand, source] : llvm::zip(operands, *sources))
    if (source)
      operand = b.slice(operand, *source, slice.getStarts()[*axis], sizesOf(slice)[*axis]);
  Operation *part = rewriter.clone(*producer);
  part->setOperands(operands);
  part->getResult(0).setType(slice.getType());
  for (Operation *twin : twins)
    rewriter.replaceOp(twin, part);
  rewriter.eraseOp(producer);
  return success();
}

namespace {

struct HoistSlicesPass : impl::HoistSlicesPassBase<HoistSlicesPass> {
  void runOnOperation() override { rewrite(getOperation(), hoistSlice); }
};

} // namespace
} // namespace nncc
