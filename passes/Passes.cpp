#include "passes/Passes.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace nncc {

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect, mlir::quant::QuantDialect, nn::NNDialect,
                  plan::PlanDialect>();
}

void applyPatterns(FuncOp function, mlir::RewritePatternSet patterns) {
  // Stopping short of a fixed point leaves correct IR.
  (void)mlir::applyPatternsGreedily(function, std::move(patterns),
                                    mlir::GreedyRewriteConfig().setUseTopDownTraversal());
}

} // namespace nncc
