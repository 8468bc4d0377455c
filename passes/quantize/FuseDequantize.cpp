#include "dialects/nn/Builder.h"
#include "dialects/nn/Quantization.h"
#include "passes/Passes.h"

namespace nncc {

#define GEN_PASS_DEF_FUSEDEQUANTIZECONVPASS
#include "passes/Passes.h.inc"

/// Whether every reader of `op` is a quantize, or an addition and a few maps that end in one. Those
/// become one pass from bytes to bytes.
static bool returnsToInt8(Operation *op, int depth = 0) {
  constexpr int longestChain = 3;
  return depth < longestChain &&
         llvm::all_of(
             op->getUsers(),
             [&](Operation *user) {
               auto map = dyn_cast<nn::MapOp>(user);
               return isa<nn::QuantizeOp>(user) ||
                      (map && (depth > 0 || map.getFunction() == Function::Add) &&
                       returnsToInt8(user, depth + 1));
             });
}

/// What the readers get from `layer`, now that it writes floats in place of `quantized`.
static Value replacementFor(nn::LinearOp layer, Value quantized, Value seenAs, nn::Builder &b) {
  Value result = layer.getResult();
  if (layer->hasAttr(nn::NNDialect::saturatesAttribute)) {
    auto [low, high] = nn::limitsOf(quantized);
    result = b.map(Function::Clip, {result, low, high});
  }
  float ratio = nn::gridOf(seenAs).scale / nn::gridOf(quantized).scale;
  return ratio == 1 ? result : b.mul(result, ratio);
}

static LogicalResult fuseDequantize(nn::DequantizeOp op, PatternRewriter &rewriter) {
  // A model may dequantize with a slightly different scale, as MXNet's requantize leads it to.
  Value seenAs = op.getInput(), quantized = seenAs;
  if (auto cast = seenAs.getDefiningOp<nn::StorageCastOp>(); cast && cast.getInput().hasOneUse())
    quantized = cast.getInput();
  auto layer = quantized.getDefiningOp<nn::LinearOp>();
  if (!layer || !nn::isQuantized(quantized) || nn::gridsOf(seenAs).axis ||
      nn::gridOf(seenAs).zero != nn::gridOf(quantized).zero)
    return failure();
  SmallVector<Operation *> readers(seenAs.getUsers());
  if (!llvm::all_of(readers, llvm::IsaPred<nn::DequantizeOp>) ||
      llvm::all_of(readers, [](Operation *reader) { return returnsToInt8(reader); }))
    return failure();

  rewriter.setInsertionPointAfter(layer);
  auto direct = cast<nn::LinearOp>(rewriter.clone(*layer));
  direct.getResult().setType(op.getType());
  nn::Builder builder(rewriter, layer.getLoc());
  Value result = replacementFor(direct, quantized, seenAs, builder);
  direct->removeAttr(nn::NNDialect::saturatesAttribute);
  for (Operation *reader : readers)
    rewriter.replaceOp(reader, result);
  return success();
}

namespace {
struct FuseDequantizeConvPass : impl::FuseDequantizeConvPassBase<FuseDequantizeConvPass> {
  void runOnOperation() override { rewrite(getOperation(), fuseDequantize); }
};
} // namespace

} // namespace nncc
