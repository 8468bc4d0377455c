#pragma once

#include "compiler/import/Importer.h"
#include "runtime/loader/Plan.h"

namespace nncc {

struct Target {
  Backend backend = Backend::Cpu;
  /// Empty for the host's.
  std::string isa;
  int threads = 1;
};

struct CompileOptions {
  enum class Emit : uint8_t { Binary, NN, Plan };

  ImportOptions import;
  Target target;
  /// "-" is standard output, for MLIR.
  std::string output;
  Emit emit = Emit::Binary;
  std::vector<std::string> disabledPasses;
  std::optional<int64_t> memoryBudget;
};

/// The passes that only improve a plan, and so may be disabled.
std::vector<std::string> optionalPasses();

/// Compiles a model and writes the result, printing warnings on the way. Returns the description of
/// a binary plan, and null for MLIR. Throws `Error`, and then has written nothing.
std::unique_ptr<Plan> compile(const CompileOptions &options);

} // namespace nncc
