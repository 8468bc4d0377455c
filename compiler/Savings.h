#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace nncc {

/// What a module would need for its intermediate tensors and its state after some stage.
struct Saving {
  enum Measure : uint8_t {
    /// Each tensor has memory of its own.
    Total,
    /// The most that is live at once.
    Peak,
    Arena,
  };
  std::string stage;
  int64_t bytes;
};

/// A pass that notes this in the module, so that the note follows it into its clones.
std::unique_ptr<mlir::Pass> noteSaving(std::string stage, Saving::Measure measure);
/// The notes so far, in order.
std::vector<Saving> savingsOf(mlir::ModuleOp module);
void dropSavings(mlir::ModuleOp module);

} // namespace nncc
