#include "compiler/Pipeline.h"

#include "compiler/Routines.h"
#include "compiler/Savings.h"
#include "compiler/calibration/Calibration.h"
#include "compiler/io/Progress.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace nncc {

template <typename... Each>
static std::vector<std::unique_ptr<mlir::Pass>> listOf(Each... passes) {
  std::vector<std::unique_ptr<mlir::Pass>> list;
  (list.push_back(std::move(passes)), ...);
  return list;
}

std::vector<std::string> optionalPasses() {
  std::vector<std::string> names;
  for (const auto &pass :
       listOf(createSimplifyPass(), mlir::createCSEPass(), createFoldConstantsPass(),
              createFoldAffinePass(), createFuseEpiloguesPass(), createLowerInt8Pass(),
              createFuseDequantizeConvPass(), createFuseAttentionPass(), createHoistSlicesPass(),
              createFuseElementwisePass(), createLightenPoolingPass(), createReadInPiecesPass(),
              createAssignLayoutsPass(), createChooseAlgorithmsPass(), createSplitBatchPass(),
              createOrderPass(), createTileBandsPass(), createCutIntoPartsPass(),
              createRematerializePass(), createShareStoragePass()))
    names.push_back(pass->getArgument().str());
  return names;
}

Pipeline::Pipeline(const CompileOptions &options) : options(options) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [this](mlir::Diagnostic &diagnostic) { handle(diagnostic); });
}

mlir::OwningOpRef<mlir::ModuleOp> Pipeline::import() {
  const io::Progress progress("Reading the model");
  mlir::OwningOpRef<mlir::ModuleOp> module = importModel(context, options.import);
  check(module && succeeded(mlir::verify(*module)));
  dropSavings(*module);
  return module;
}

std::string Pipeline::prepareTraining(mlir::ModuleOp module) {
  const io::Progress progress("Preparing to train");
  const TrainingOptions &training = *options.training;
  // Programs for release 1.0.0 may read the weights that --freeze names.
  const bool forgetsFrozen = !options.import.trained.empty() || !options.weights.empty();
  run(listOf(createFreezePass({llvm::to_vector(training.frozen),
                               llvm::to_vector(options.import.trained), forgetsFrozen}),
             createSimplifyPass(), mlir::createCSEPass()),
      module);
  if (forgetsFrozen && options.target.backend != Backend::Cuda)
    run(listOf(createNarrowWeightsPass({.kind = options.weights, .codesLayers = true})), module);
  run(listOf(createFoldConstantsPass(), createSimplifyPass(), createExpandBatchNormPass(),
             createFoldAffinePass()),
      module);
  if (!training.loss.empty())
    run(listOf(createAddLossPass({training.loss})), module);
  run(listOf(createPrepareTrainingPass(), mlir::createCSEPass()), module);
  if (options.target.backend != Backend::Reference)
    run(listOf(createFuseAttentionPass()), module);
  return takeReport(module);
}

std::string Pipeline::cutIntoParts(mlir::ModuleOp module, int64_t limit) {
  if (limit != unlimited)
    run(listOf(createCutIntoPartsPass({limit, !options.training->inputGradients.empty()})), module);
  return takeReport(module);
}

void Pipeline::differentiate(mlir::ModuleOp module) {
  const io::Progress progress("Differentiating");
  const TrainingOptions &training = *options.training;
  run(listOf(createDifferentiatePass({llvm::to_vector(training.inputGradients)}),
             createAddOptimizerPass(training.optimizer)),
      module);
}

std::string Pipeline::simplify(mlir::ModuleOp module) {
  const io::Progress progress("Folding and fusing");
  // Simplifying first keeps broadcasts from being folded; again, it sees the folded constants.
  run(listOf(noteSaving("naive allocation", Saving::Total), createSimplifyPass(),
             mlir::createCSEPass()),
      module);
  const bool narrows =
      !options.training && !options.int8 && options.target.backend != Backend::Cuda;
  if (narrows)
    run(listOf(createNarrowWeightsPass({options.weights})), module);
  run(listOf(createFoldConstantsPass(), createSimplifyPass(), createExpandBatchNormPass(),
             createFoldAffinePass(), createSimplifyPass(), mlir::createCSEPass(),
             createFoldConstantsPass(), createFuseEpiloguesPass(),
             noteSaving("folding and fusing into layers", Saving::Total)),
      module);
  // In that precision they become bfloat16 anyway.
  if (narrows && options.target.precision != Precision::Bf16)
    run(listOf(createNarrowConvolutionsPass({options.weights}), createFoldConstantsPass()), module);
  return takeReport(module);
}

void Pipeline::quantize(mlir::ModuleOp module) {
  const io::Progress progress("Lowering to int8");
  run(listOf(createLowerInt8Pass(loweringOptions(options)), mlir::createCSEPass(),
             createFuseDequantizeConvPass(), createFuseEpiloguesPass()),
      module);
}

void Pipeline::lower(mlir::ModuleOp module, const Target &target, ImageOrder images,
                     bool recomputes) {
  const io::Progress progress("Choosing layouts");
  run(listOf(createExpandQuantizationPass(), createFoldConstantsPass()), module);
  // Calibration must see every tensor whole, and training has fused before it differentiated.
  if (!options.training && !module->hasAttr(observedAttribute) &&
      target.backend != Backend::Reference)
    run(listOf(createFuseAttentionPass(), noteSaving("fusing attention", Saving::Total),
               createHoistSlicesPass()),
        module);
  run(listOf(createFuseElementwisePass({target.backend, target.precision})), module);
  if (!options.training)
    run(listOf(createLightenPoolingPass({.recomputes = recomputes})), module);
  run(listOf(createReadInPiecesPass(), noteSaving("int8 and elementwise fusion", Saving::Total),
             createAssignLayoutsPass({images}), createFoldConstantsPass(),
             noteSaving("copies between layouts", Saving::Total)),
      module);
  if (target.precision == Precision::Bf16)
    run(listOf(createNarrowFloatsPass({target.backend, target.precision, target.isa == Isa::Amx,
                                       options.training.has_value()}),
               createFoldConstantsPass(), noteSaving("bfloat16", Saving::Total)),
        module);
  run(listOf(createLowerToPlanPass(), noteSaving("reusing freed memory", Saving::Peak)), module);
}

void Pipeline::schedule(mlir::ModuleOp module, const Target &target, int sizedFor,
                        std::optional<Tradeoff> tradeoff) {
  ++attempts;
  const io::Progress progress(text("Ordering and cutting the steps, try {}", attempts));
  placeRoutines(module, target, [&](mlir::ModuleOp routine) {
    scheduleFunctions(routine, target, sizedFor, tradeoff);
    place(routine, target, unlimited);
  });
  scheduleFunctions(module, target, sizedFor, tradeoff);
}

void Pipeline::scheduleFunctions(mlir::ModuleOp module, const Target &target, int sizedFor,
                                 std::optional<Tradeoff> tradeoff) {
  const std::string isa = nameOf(target.isa);
  auto chooseKernels = [&] {
    return createChooseKernelsPass(
        {target.backend, target.precision, target.workers, sizedFor, isa});
  };
  auto note = [](const char *stage) { return noteSaving(stage, Saving::Peak); };
  if (!tradeoff)
    return run(
        listOf(chooseKernels(), note("kernels' scratch"), createOrderPass(), note("ordering")),
        module);
  if (tradeoff->allowsWinograd && target.backend == Backend::Cpu)
    run(listOf(createChooseAlgorithmsPass({target.backend, target.precision})), module);
  // Weights are packed first, so that all portions of a batch share them. Each sample more at a
  // time adds its whole arena, so it has to gain more than a taller band does.
  constexpr double slackForSamples = 5;
  run(listOf(chooseKernels(), note("kernels' scratch"),
             createSplitBatchPass({target.backend, target.precision, target.workers, sizedFor,
                                   tradeoff->limit, slackForSamples * tradeoff->slack}),
             chooseKernels(), note("splitting the batch"), createOrderPass(), note("ordering"),
             createTileBandsPass({target.backend, target.precision, target.workers, sizedFor, isa,
                                  tradeoff->limit, tradeoff->slack}),
             note("bands")),
      module);
}

void Pipeline::place(mlir::ModuleOp module, const Target &target, std::optional<int64_t> budget) {
  const io::Progress progress(text("Fitting the arena, try {}", attempts));
  // The search counts on shared storage, and without that cannot tell when it has done enough.
  if (budget && budget != unlimited &&
      llvm::is_contained(options.disabledPasses, createShareStoragePass()->getArgument()))
    budget = 0;
  if (budget != unlimited)
    run(listOf(createRematerializePass({target.backend, target.precision, budget.value_or(-1)}),
               noteSaving("recomputing", Saving::Peak)),
        module);
  run(listOf(createShareStoragePass(), noteSaving("writing in place", Saving::Peak),
             createAssignBuffersPass(), noteSaving("packing", Saving::Arena),
             createVerifyMemoryPass()),
      module);
}

void Pipeline::run(std::vector<std::unique_ptr<mlir::Pass>> passes, mlir::ModuleOp module) {
  mlir::PassManager manager(&context, mlir::ModuleOp::getOperationName(),
                            mlir::PassManager::Nesting::Implicit);
  for (std::unique_ptr<mlir::Pass> &pass : passes)
    if (!llvm::is_contained(options.disabledPasses, pass->getArgument()))
      manager.addPass(std::move(pass));
  mlir::applyDefaultTimingPassManagerCLOptions(manager);
  check(succeeded(mlir::applyPassManagerCLOptions(manager)) && succeeded(manager.run(module)));
}

void Pipeline::handle(mlir::Diagnostic &diagnostic) {
  std::string message = diagnostic.str(), nodes = nodeLabel(diagnostic.getLocation());
  if (!nodes.empty())
    message = text("node '{}': {}", nodes, message);
  else if (auto place = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>())
    message = text("{}:{}:{}: {}", place.getFilename().str(), place.getLine(), place.getColumn(),
                   message);

  if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
    firstError = firstError.empty() ? message : firstError;
  // Each entry point would repeat the others' warnings.
  else if (printed.insert(message).second)
    io::Progress::print(
        text("{}: {}\n",
             diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning ? "warning" : "note",
             message));
}

} // namespace nncc
