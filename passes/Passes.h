#pragma once

#include "dialects/nn/Dialect.h"
#include "dialects/plan/Dialect.h"
#include "runtime/backends/Backend.h"
#include "runtime/core/Suggest.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

namespace nncc {

using mlir::PatternRewriter;
using mlir::func::FuncOp;

enum class ImageOrder : uint8_t { ForCpu, ChannelsFirst, ChannelsLast };

#define GEN_PASS_DECL
#include "passes/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

/// The dialects that a model or a plan may use.
void registerDialects(mlir::DialectRegistry &registry);

/// What the `TargetOptions` of a pass describe. Throws if they name no instruction set.
Target targetOf(const auto &pass) {
  std::optional<Isa> isa = findIsa(pass.instructions);
  require(isa.has_value(), "there is no instruction set '{}'", pass.instructions);
  return {pass.backend, *isa, pass.threads, OneDnnUse::Never, pass.precision};
}

/// Whether a function holds both a forward and a backward pass.
inline bool hasPause(FuncOp function) {
  return llvm::any_of(function.getOps(), llvm::IsaPred<nn::PauseOp, plan::PauseOp>);
}

/// The largest tensor that is computed from the inputs, which `nn-cut-into-parts` may make smaller.
int64_t largestActivationBytes(mlir::ModuleOp module);

/// Whether `nn-lighten-pooling` may find something to compute again.
bool hasPoolingToLighten(FuncOp function);

// The names that a plan has for a function's arguments and results.
std::string inputName(FuncOp function, unsigned argument);
std::string outputName(FuncOp function, unsigned result);

// Lines for the user wait on the module.
void addToReport(mlir::ModuleOp module, const std::string &line);
std::string takeReport(mlir::ModuleOp module);

/// Applies `patterns` and the ops' folders, from the first op onwards, until nothing changes.
void applyPatterns(FuncOp function, mlir::RewritePatternSet patterns);

/// The same, for patterns written as functions.
template <typename... Patterns>
void rewrite(FuncOp function, Patterns... patterns) {
  mlir::RewritePatternSet set(function.getContext());
  (set.add(patterns), ...);
  applyPatterns(function, std::move(set));
}

} // namespace nncc
