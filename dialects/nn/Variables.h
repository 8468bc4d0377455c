#pragma once

#include "dialects/nn/Dialect.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace nncc::nn {

/// In the order of the arena. Plans hold these numbers.
enum class Role : uint8_t { Weight, Statistic, Gradient, Optimizer, Seed, State };

Role roleOf(VariableOp variable);
inline bool isTrainable(VariableOp variable) {
  return roleOf(variable) == Role::Weight && !variable.getFixed();
}

/// The name of the gradient of a weight, an input or an output.
inline std::string gradientName(StringRef name) { return "grad:" + name.str(); }

/// Adds a variable after a module's others.
VariableOp declareVariable(mlir::ModuleOp module, Location location, StringRef name, Role role,
                           mlir::ElementsAttr initial);
/// The same, for one that starts as zeros.
VariableOp declareVariable(mlir::ModuleOp module, Location location, StringRef name, Role role,
                           mlir::Type type);

/// Where a module's variables lie in the arena. Those of one role are neighbours.
struct StateLayout {
  struct Slot {
    VariableOp variable;
    int64_t offset;
  };

  /// Throws if two have one name.
  explicit StateLayout(mlir::ModuleOp module);

  /// Throws unless there is such a variable, of that type, which can change.
  int64_t offsetOf(StringRef name, mlir::Type type) const;

  llvm::StringMap<Slot> slots;
  int64_t bytes = 0;
};

} // namespace nncc::nn
