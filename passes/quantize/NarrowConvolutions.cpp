#include "dialects/nn/Builder.h"
#include "passes/Passes.h"
#include "passes/quantize/Narrowing.h"
#include "runtime/kernels/Linear.h"

namespace nncc {

#define GEN_PASS_DEF_NARROWCONVOLUTIONSPASS
#include "passes/Passes.h.inc"

namespace {

class NarrowConvolutionsPass : public impl::NarrowConvolutionsPassBase<NarrowConvolutionsPass> {
  using NarrowConvolutionsPassBase::NarrowConvolutionsPassBase;

  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    const mlir::WalkResult walk = module.walk([&](nn::LinearOp layer) -> mlir::WalkResult {
      return diagnoseErrors(layer.getLoc(), [&] { narrow(layer); });
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    if (!kind.empty() && !losses.empty())
      addToReport(module,
                  summarize(text("{} in convolutions", kind == "bf16" ? "bf16" : "f16"), losses));
    losses.clear();
  }

  std::optional<ElementType> typeFor(nn::ConstantOp weight) const {
    if (!kind.empty())
      return kind == "f32" ? std::nullopt
                           : std::optional(kind == "bf16" ? ElementType::BF16 : ElementType::F16);
    const std::optional<Coding::Kind> stored = storedKindOf(weight);
    return stored ? std::optional(stored == Coding::Bf16 ? ElementType::BF16 : ElementType::F16)
                  : std::nullopt;
  }

  void narrow(nn::LinearOp layer) {
    auto weight = layer.getWeight().getDefiningOp<nn::ConstantOp>();
    const std::optional<ElementType> type =
        weight && typeOf(weight) == ElementType::F32 ? typeFor(weight) : std::nullopt;
    if (!type || isa<nn::DenseOp>(*layer) || !LinearLayer(nn::getCall(layer)).suitsNarrowWeight)
      return;

    const Array floats = nn::evaluate(weight);
    Loss loss{.name = nodeLabel(weight.getLoc()),
              .bytesBefore = 4.0 * floats.elements(),
              .bytesAfter = 2.0 * floats.elements()};
    for (float exact : ArrayRef(static_cast<const float *>(floats.data), floats.elements())) {
      const float rounded =
          type == ElementType::F16 ? fromHalf(toHalf(exact)) : convert<float>(toBfloat(exact));
      require(std::isfinite(rounded) || !std::isfinite(exact),
              "{} cannot hold its weight {}; use --weights bf16", nameOf(*type), exact);
      loss.add(exact, rounded);
    }
    if (kind.empty() && loss.squaredErrors > 0)
      return;
    losses.try_emplace(floats.data, loss);
    mlir::OpBuilder ops(layer);
    layer.getWeightMutable().assign(nn::Builder(ops, weight.getLoc()).cast(weight, *type));
  }

  Losses losses;
};

} // namespace
} // namespace nncc
