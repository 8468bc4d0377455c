#pragma once

#include "compiler/Compiler.h"
#include "tools/common/Tool.h"

namespace nncc {

/// The part of the command line that is about training.
struct TrainingFlags {
  void addTo(CLI::App &app);
  /// Completes `options` from the parsed arguments. Throws `UsageError`.
  void resolve(const CLI::App &app, CompileOptions &options);

  bool isWanted = false;

private:
  void addOptimizer(CLI::App &app, CLI::Option *flag);

  TrainingOptions training;
  std::vector<std::string> trained, groups;
  std::vector<double> betas;
};

} // namespace nncc
