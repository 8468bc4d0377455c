#pragma once

#include "compiler/Pipeline.h"

namespace nncc {

/// Gives a network its backward pass. Where recomputing alone may not meet the budget, it has
/// further versions, whose large tensors are computed in ever smaller parts.
class TrainingVersions {
public:
  /// Makes an imported module the first version.
  TrainingVersions(Pipeline &pipeline, mlir::ModuleOp module);

  /// Null after the last.
  mlir::OwningOpRef<mlir::ModuleOp> next();

  /// For the user: what trains, and what the latest version has cut.
  std::string report() const { return whatTrains + whatIsCut; }

private:
  void differentiate(mlir::ModuleOp module);

  Pipeline &pipeline;
  /// The most bytes of a tensor that stays whole, for each version to come.
  Shape limits;
  std::string whatTrains, whatIsCut;
};

} // namespace nncc
