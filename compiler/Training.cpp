#include "compiler/Training.h"

#include "dialects/nn/Variables.h"

namespace nncc {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

static std::string describeLayers(mlir::ModuleOp module) {
  int trained = 0, stored = 0, dropouts = 0;
  if (auto function = module.lookupSymbol<FuncOp>("forward"))
    function.walk([&](Operation *op) {
      trained += isa<nn::TrackMomentsOp>(op);
      stored += isa<nn::BatchNormOp>(op);
      dropouts += isa<nn::DropoutOp>(op);
    });
  return text("training {} batch norm{}{} and {} dropout{}\n", trained, trained == 1 ? "" : "s",
              stored > 0 ? text(" ({} more with fixed statistics)", stored) : "", dropouts,
              dropouts == 1 ? "" : "s");
}

/// A larger budget only adds to these, so the arena that a failure names is one that succeeds.
static Shape limitsWorthTrying(Pipeline &pipeline, mlir::ModuleOp module, int64_t budget) {
  // Smaller parts would spend their time on overheads.
  constexpr int64_t leastLimit = 1 << 19, mostReduction = 64, partsLiveTogether = 3;
  Module whole = module.clone();
  pipeline.differentiate(*whole);
  const int64_t room = budget - nn::StateLayout(*whole).bytes,
                largest = largestActivationBytes(module);

  Shape limits;
  if (largest <= room || pipeline.options.wantsMemoryCurve)
    limits.push_back(Pipeline::unlimited);
  int64_t finest = Pipeline::unlimited, reached = largest;
  for (int64_t limit = largest / 2; limit >= std::max(leastLimit, largest / mostReduction);
       limit /= 2) {
    Module trial = module.clone();
    pipeline.cutIntoParts(*trial, limit);
    if (const int64_t left = largestActivationBytes(*trial); left < reached) {
      std::tie(finest, reached) = std::pair(limit, left);
      if (partsLiveTogether * left <= room)
        limits.push_back(limit);
    }
  }
  if (!llvm::is_contained(limits, finest))
    limits.push_back(finest);
  return limits;
}

TrainingVersions::TrainingVersions(Pipeline &pipeline, mlir::ModuleOp module)
    : pipeline(pipeline), limits{Pipeline::unlimited}, whatTrains(describeLayers(module)) {
  whatTrains += pipeline.prepareTraining(module);
  if (pipeline.options.memoryBudget)
    limits = limitsWorthTrying(pipeline, module, *pipeline.options.memoryBudget);
  differentiate(module);
}

Module TrainingVersions::next() {
  if (limits.empty())
    return nullptr;
  // A clone would not do, since folding releases the weights that it has used up.
  Module module = pipeline.import();
  pipeline.prepareTraining(*module);
  differentiate(*module);
  return module;
}

void TrainingVersions::differentiate(mlir::ModuleOp module) {
  whatIsCut = pipeline.cutIntoParts(module, limits.front());
  limits.erase(limits.begin());
  pipeline.differentiate(module);
}

} // namespace nncc
