#include "passes/Passes.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace nncc {

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect, mlir::quant::QuantDialect, nn::NNDialect,
                  plan::PlanDialect>();
}

std::string inputName(FuncOp function, unsigned argument) {
  auto name = function.getArgAttrOfType<mlir::StringAttr>(argument, nn::NNDialect::nameAttribute);
  return name ? name.str() : text("input{}", argument);
}

std::string outputName(FuncOp function, unsigned result) {
  auto name = function.getResultAttrOfType<mlir::StringAttr>(result, nn::NNDialect::nameAttribute);
  return name ? name.str() : text("output{}", result);
}

static constexpr char reportAttribute[] = "nn.report";

void addToReport(mlir::ModuleOp module, const std::string &line) {
  module->setAttr(reportAttribute,
                  mlir::StringAttr::get(module.getContext(), takeReport(module) + line));
}

std::string takeReport(mlir::ModuleOp module) {
  auto report = llvm::dyn_cast_if_present<mlir::StringAttr>(module->removeAttr(reportAttribute));
  return report ? report.str() : "";
}

void applyPatterns(FuncOp function, mlir::RewritePatternSet patterns) {
  // There is one block, and the driver erases dead operations as it goes.
  auto config = mlir::GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
      mlir::GreedySimplifyRegionLevel::Disabled);
  // Stopping short of a fixed point leaves correct IR.
  (void)mlir::applyPatternsGreedily(function, std::move(patterns), config);
}

} // namespace nncc
