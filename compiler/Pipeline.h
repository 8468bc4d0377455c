#pragma once

#include "compiler/Compiler.h"
#include "passes/Passes.h"

#include "mlir/Pass/Pass.h"

#include <set>

namespace nncc {

/// Owns the MLIR context, and runs the stages of a compilation in it. Warnings are printed as they
/// come, and a failure throws `Error` with the first error.
class Pipeline {
public:
  explicit Pipeline(const CompileOptions &options);

  mlir::OwningOpRef<mlir::ModuleOp> import();
  /// Freezes weights, adds the loss, and puts the network in the form that trains. Returns what
  /// trains.
  std::string prepareTraining(mlir::ModuleOp module);
  /// Computes the tensors of more than `limit` bytes in parts. Returns what it has cut.
  std::string cutIntoParts(mlir::ModuleOp module, int64_t limit);
  /// Adds the backward pass and the other entry points of training.
  void differentiate(mlir::ModuleOp module);
  /// Folds and fuses a float graph. Calibration sees its result. Returns what narrowing the weights
  /// has cost.
  std::string simplify(mlir::ModuleOp module);
  /// Lowers what is quantized, or has ranges, to int8.
  void quantize(mlir::ModuleOp module);
  /// Goes on to calls. If it `recomputes`, what is pooled whole is computed again for later
  /// readers.
  void lower(mlir::ModuleOp module, const Target &target, ImageOrder images = ImageOrder::ForCpu,
             bool recomputes = false);

  /// How an inference plan trades time for memory.
  struct Tradeoff {
    bool allowsWinograd;
    /// The most live bytes, or -1.
    int64_t limit;
    /// The share of time that may be added to save memory.
    double slack;
  };
  /// Chooses their kernels and their order. Given a trade-off, it also cuts them into samples and
  /// bands. Only `sizedFor` of the target's threads get memory of their own. Routines are placed
  /// too, since their arenas are their callers' scratch, and are moved into a module within this
  /// one.
  void schedule(mlir::ModuleOp module, const Target &target, int sizedFor = maxThreads,
                std::optional<Tradeoff> tradeoff = {});
  /// Places their buffers in an arena of at most `budget` bytes, if it can. With no budget, it
  /// recomputes only what is almost free.
  void place(mlir::ModuleOp module, const Target &target, std::optional<int64_t> budget);

  /// On a module whose steps' results will be looked at.
  static constexpr llvm::StringLiteral observedAttribute = "nn.observed";
  static constexpr int64_t unlimited = int64_t{1} << 62;

  const CompileOptions &options;

private:
  void run(std::vector<std::unique_ptr<mlir::Pass>> passes, mlir::ModuleOp module);
  void scheduleFunctions(mlir::ModuleOp module, const Target &target, int sizedFor,
                         std::optional<Tradeoff> tradeoff);
  void handle(mlir::Diagnostic &diagnostic);
  void check(bool succeeded) const { require(succeeded, "{}", firstError); }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  std::string firstError;
  std::set<std::string> printed;
  /// At a schedule, for the user to see that a search goes on.
  int attempts = 0;
};

} // namespace nncc
