#pragma once

#include "passes/train/Groups.h"

namespace nncc {

/// Builds one step of an optimizer, by PyTorch's rules, and declares the variables that it keeps.
class Optimizer {
public:
  /// What all weights share is built at once, at the builder's insertion point.
  Optimizer(mlir::ModuleOp module, const AddOptimizerPassOptions &options, nn::Builder &b,
            Value learningRate);

  /// The next value of a weight, whose present one is `weight`.
  Value step(nn::VariableOp variable, Value weight, Value gradient);

private:
  /// One group's scalars.
  struct Settings {
    /// `decay` and `momentum` are null where there is none.
    Value rate, decay, momentum, meanShare, varianceShare, epsilon;
    /// Adam's averages start at zero, so they need these factors.
    Value meanCorrection, deviationCorrection;
  };

  Value declareTable();
  Settings settingsOf(size_t group, Value table, Value learningRate, Value steps);
  Value advance(const std::string &name, mlir::Type type, llvm::function_ref<Value(Value)> next);
  Value sgd(const std::string &name, const Settings &own, Value gradient);
  Value adam(const std::string &name, const Settings &own, Value gradient);

  mlir::ModuleOp module;
  const AddOptimizerPassOptions &options;
  nn::Builder &b;
  Groups groups;
  std::vector<Settings> settings;
};

} // namespace nncc
