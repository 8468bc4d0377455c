#include "compiler/Compiler.h"

#include "compiler/PlanWriter.h"
#include "passes/Passes.h"
#include "runtime/backends/cpu/Isa.h"
#include "runtime/io/OutputFile.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

#include <set>

namespace nncc {
namespace {

/// Prints warnings as they come, and keeps errors for an exception.
class Diagnostics {
public:
  explicit Diagnostics(mlir::MLIRContext &context)
      : handler(&context, [this](mlir::Diagnostic &diagnostic) { handle(diagnostic); }) {}

  void check(bool succeeded) const { require(succeeded, "{}", firstError); }

private:
  void handle(mlir::Diagnostic &diagnostic) {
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
      llvm::errs() << (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning ? "warning: "
                                                                                     : "note: ")
                   << message << '\n';
  }

  mlir::ScopedDiagnosticHandler handler;
  std::string firstError;
  std::set<std::string> printed;
};

using Passes = std::vector<std::unique_ptr<mlir::Pass>>;

template <typename... Each>
Passes listOf(Each... passes) {
  Passes list;
  (list.push_back(std::move(passes)), ...);
  return list;
}

Passes simplification() {
  // Simplifying first keeps broadcasts from being folded; again, it sees the folded constants.
  return listOf(createSimplifyPass(), mlir::createCSEPass(), createFoldConstantsPass(),
                createSimplifyPass(), createExpandBatchNormPass(), createFoldAffinePass(),
                createSimplifyPass(), mlir::createCSEPass(), createFoldConstantsPass(),
                createFuseEpiloguesPass());
}

Passes lowering(const Target &target) {
  return listOf(createFuseElementwisePass(), createAssignLayoutsPass(), createFoldConstantsPass(),
                createLowerToPlanPass(), createChooseKernelsPass({target.backend, target.threads}),
                createOrderPass(), createShareStoragePass(), createAssignBuffersPass(),
                createVerifyMemoryPass());
}

void run(Passes passes, mlir::ModuleOp module, const CompileOptions &options,
         const Diagnostics &diagnostics) {
  mlir::PassManager manager(module.getContext(), mlir::ModuleOp::getOperationName(),
                            mlir::PassManager::Nesting::Implicit);
  for (std::unique_ptr<mlir::Pass> &pass : passes)
    if (!llvm::is_contained(options.disabledPasses, pass->getArgument()))
      manager.addPass(std::move(pass));
  mlir::applyDefaultTimingPassManagerCLOptions(manager);
  diagnostics.check(succeeded(mlir::applyPassManagerCLOptions(manager)) &&
                    succeeded(manager.run(module)));
}

void writeMlir(mlir::ModuleOp module, const std::string &path) {
  std::string printed;
  llvm::raw_string_ostream stream(printed);
  module.print(stream);
  io::OutputFile file(path);
  file.write(printed);
  file.commit();
}

} // namespace

std::vector<std::string> optionalPasses() {
  std::vector<std::string> names;
  for (const auto &pass :
       listOf(createSimplifyPass(), mlir::createCSEPass(), createFoldConstantsPass(),
              createFoldAffinePass(), createFuseEpiloguesPass(), createFuseElementwisePass(),
              createAssignLayoutsPass(), createOrderPass(), createShareStoragePass()))
    names.push_back(pass->getArgument().str());
  return names;
}

std::unique_ptr<Plan> compile(const CompileOptions &options) {
  Target target = options.target;
  if (target.backend == Backend::Cpu) {
    if (!target.isa.empty())
      cpu::limitIsa(target.isa);
    target.isa = cpu::currentIsa();
  }

  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  Diagnostics diagnostics(context);

  mlir::OwningOpRef<mlir::ModuleOp> module = importModel(context, options.import);
  diagnostics.check(module && succeeded(mlir::verify(*module)));
  run(simplification(), *module, options, diagnostics);
  if (options.emit != CompileOptions::Emit::NN) {
    run(lowering(target), *module, options, diagnostics);
    int64_t arena = arenaBytes(*module);
    require(arena <= options.memoryBudget.value_or(arena),
            "the smallest arena reached is {} bytes, which is over the budget of {}; raise it, or "
            "use a smaller --shape",
            arena, options.memoryBudget.value_or(0));
  }
  if (options.emit != CompileOptions::Emit::Binary) {
    writeMlir(*module, options.output);
    return nullptr;
  }

  PlanWriter writer(*module, target);
  auto plan = std::make_unique<Plan>(writer.description());
  writer.write(options.output);
  return plan;
}

} // namespace nncc
