#include "dialects/nn/Builder.h"
#include "passes/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace nncc {

#define GEN_PASS_DEF_LIGHTENPOOLINGPASS
#include "passes/Passes.h.inc"

static int64_t plannedBytesOf(Value tensor) {
  return plannedElementsOf(tensor) * sizeOf(typeOf(tensor));
}

/// Whether each pixel of its result is one affine function of that of a smaller input.
static bool commutesWithMean(nn::ConvOp op) {
  return op && typeOf(op.getInput()) == ElementType::F32 && !op.getActivation() &&
         !op.getResidual() && sizesOf(op.getWeight()).from(2).product() == 1 &&
         sizesOf(op.getInput()).from(2) == sizesOf(op).from(2) && op.appliesWholeWeight() &&
         plannedBytesOf(op.getInput()) < plannedBytesOf(op);
}

static void poolBeforeConvolution(nn::ReduceOp &op) {
  auto conv = op.getInput().getDefiningOp<nn::ConvOp>();
  if (!op.getAverage() || !commutesWithMean(conv))
    return;
  mlir::OpBuilder ops(op);
  nn::Builder b(ops, op.getLoc());
  Value mean = b.mean(conv.getInput(), op.getAxes());
  op.replaceAllUsesWith(
      b.kernel<nn::ConvOp>({mean, conv.getWeight(), conv.getBias()}, nn::kernelAttributes(conv))
          .getResult());
  std::exchange(op, mean.getDefiningOp<nn::ReduceOp>()).erase();
}

/// The few layers that make `image` from tensors that are much smaller together. Empty if there are
/// none.
static SmallVector<Operation *> layersToRepeat(Value image) {
  constexpr size_t mostLayers = 8;
  constexpr int64_t leastShrinking = 2;
  SmallVector<Operation *> layers;
  llvm::SetVector<Value> sources;
  sources.insert(image);
  while (layers.size() < mostLayers) {
    Value largest = *std::ranges::max_element(sources, {}, plannedBytesOf);
    Operation *layer = largest.getDefiningOp();
    if (!llvm::isa_and_present<nn::ConvOp, nn::ConvTransposeOp, nn::MapOp, nn::GatherOp,
                               nn::ResampleOp, nn::ConcatOp>(layer))
      break;
    layers.push_back(layer);
    sources.remove(largest);
    int64_t bytes = 0;
    sources.insert_range(
        llvm::make_filter_range(layer->getOperands(), std::not_fn(nn::dependsOnlyOnConstants)));
    for (Value source : sources)
      bytes += isa<mlir::BlockArgument>(source) ? 0 : plannedBytesOf(source);
    if (bytes * leastShrinking <= plannedBytesOf(image))
      return layers;
  }
  return {};
}

/// Gives the pooling a copy of its input that nothing else reads.
static void recomputeFor(nn::ReduceOp op) {
  SmallVector<Operation *> layers = layersToRepeat(op.getInput());
  llvm::sort(layers, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  mlir::OpBuilder ops(op);
  mlir::IRMapping copies;
  for (Operation *layer : layers)
    ops.clone(*layer, copies);
  op.getInputMutable().assign(copies.lookupOrDefault(op.getInput()));
}

static void poolRowsFirst(nn::ReduceOp op) {
  mlir::OpBuilder ops(op);
  nn::Builder b(ops, op.getLoc());
  Value rows = b.reduce(op.getCombiner(), op.getInput(), op.getAxes().drop_front());
  rows.getDefiningOp<nn::ReduceOp>().setAverage(op.getAverage());
  op.getInputMutable().assign(rows);
}

/// Splitting the batch comes first, so only one sample counts.
static bool poolsLargeImage(nn::ReduceOp op, int64_t leastBytes) {
  const Value image = op.getInput();
  return rankOf(image) >= 4 && typeOf(image) == ElementType::F32 &&
         Shape(op.getAxes()) == nn::axesFrom(2, rankOf(image)) &&
         sizesOf(image).from(1).product().planned() * sizeOf(ElementType::F32) >= leastBytes;
}

bool hasPoolingToLighten(FuncOp function) {
  return llvm::any_of(function.getOps<nn::ReduceOp>(), [](nn::ReduceOp op) {
    return poolsLargeImage(op, LightenPoolingPassOptions().leastBytes) &&
           !op.getInput().hasOneUse();
  });
}

namespace {
struct LightenPoolingPass : impl::LightenPoolingPassBase<LightenPoolingPass> {
  using LightenPoolingPassBase::LightenPoolingPassBase;

  void runOnOperation() override {
    for (nn::ReduceOp op : llvm::to_vector(getOperation().getOps<nn::ReduceOp>())) {
      if (!poolsLargeImage(op, leastBytes))
        continue;
      poolBeforeConvolution(op);
      if (recomputes && !op.getInput().hasOneUse())
        recomputeFor(op);
      poolRowsFirst(op);
    }
  }
};
} // namespace

} // namespace nncc
