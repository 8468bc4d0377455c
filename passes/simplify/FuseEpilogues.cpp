#include "dialects/nn/Constants.h"
#include "passes/Passes.h"
#include "runtime/kernels/Linear.h"

namespace nncc {

#define GEN_PASS_DEF_FUSEEPILOGUESPASS
#include "passes/Passes.h.inc"

/// The layer that gives `input` to `op` alone and has no activation yet.
static nn::LinearOp openLayer(Value input, nn::MapOp op) {
  auto layer = input.getDefiningOp<nn::LinearOp>();
  bool isOpen = layer && input.hasOneUse() && typeOf(input) == ElementType::F32 &&
                input.getType() == op.getType() && !layer.getActivationAttr();
  return isOpen ? layer : nullptr;
}

static void absorb(nn::LinearOp layer, nn::MapOp op, PatternRewriter &rewriter,
                   llvm::function_ref<void()> change) {
  rewriter.modifyOpInPlace(layer, [&] {
    change();
    layer->setLoc(rewriter.getFusedLoc({layer.getLoc(), op.getLoc()}));
  });
  rewriter.replaceOp(op, layer);
}

static LogicalResult fuseResidual(nn::MapOp op, PatternRewriter &rewriter) {
  if (op.getFunction() != Function::Add)
    return failure();
  for (int side : {0, 1}) {
    nn::LinearOp layer = openLayer(op.getInputs()[side], op);
    Value residual = op.getInputs()[1 - side];
    if (!layer || layer.getResidual() || residual.getType() != op.getType())
      continue;
    rewriter.moveOpBefore(layer, op);
    absorb(layer, op, rewriter, [&] { layer.getResidualMutable().assign(residual); });
    return success();
  }
  return failure();
}

static LogicalResult fuseActivation(nn::MapOp op, PatternRewriter &rewriter) {
  std::optional<Function> function = op.getFunction();
  nn::LinearOp layer = openLayer(op.getInputs()[0], op);
  if (!layer || !function || !isActivation(*function))
    return failure();
  Program activation;
  std::vector<Program::Argument> arguments(1);
  for (Value parameter : op.getInputs().drop_front()) {
    std::optional<float> value = nn::getScalar(parameter);
    if (!value)
      return failure();
    arguments.push_back(activation.addLiteral(*value));
  }
  activation.append(*function, arguments);
  absorb(layer, op, rewriter,
         [&] { layer.setActivationAttr(nn::ProgramAttr::get(op.getContext(), activation)); });
  return success();
}

namespace {
struct FuseEpiloguesPass : impl::FuseEpiloguesPassBase<FuseEpiloguesPass> {
  void runOnOperation() override { rewrite(getOperation(), fuseResidual, fuseActivation); }
};
} // namespace

} // namespace nncc
