#include "compiler/Compiler.h"

#include "compiler/Pipeline.h"
#include "compiler/PlanWriter.h"
#include "compiler/calibration/Calibration.h"
#include "runtime/backends/cpu/Isa.h"
#include "runtime/io/OutputFile.h"

namespace nncc {

static void writeMlir(mlir::ModuleOp module, io::OutputFile &file) {
  std::string printed;
  llvm::raw_string_ostream stream(printed);
  module.print(stream);
  file.write(printed);
}

Compilation compile(CompileOptions options) {
  using Emit = CompileOptions::Emit;
  Target &target = options.target;
  if (!target.isa.empty())
    cpu::limitIsa(target.isa);
  target.isa = target.backend == Backend::Cpu ? cpu::currentIsa() : "";

  Pipeline pipeline(options);
  mlir::OwningOpRef<mlir::ModuleOp> module = pipeline.import();
  pipeline.simplify(*module);
  std::optional<Calibration> calibration;
  if (options.int8)
    calibration.emplace(pipeline, *module);
  pipeline.quantize(*module);
  if (options.emit != Emit::NN) {
    pipeline.lower(*module, target);
    int64_t arena = arenaBytes(*module);
    require(arena <= options.memoryBudget.value_or(arena),
            "the smallest arena reached is {} bytes, which is over the budget of {}; raise it, or "
            "use a smaller --shape",
            arena, options.memoryBudget.value_or(0));
  }

  Compilation compilation;
  if (calibration && options.emit == Emit::Binary)
    compilation.int8Report = calibration->report(*module);
  io::OutputFile file(options.output);
  if (options.emit == Emit::Binary) {
    PlanWriter writer(*module, target);
    compilation.plan = std::make_unique<Plan>(writer.description());
    writer.write([&](std::span<const std::byte> bytes) { file.write(bytes); });
  } else {
    writeMlir(*module, file);
  }
  if (calibration)
    calibration->saveRanges();
  file.commit();
  return compilation;
}

} // namespace nncc
