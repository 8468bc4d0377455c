#pragma once

#include "passes/Passes.h"
#include "passes/memory/search/Ordering.h"

namespace nncc {

/// A function's calls, and its pause, as the searches see them.
class CallGraph {
public:
  /// Throws if the calls share storage already.
  explicit CallGraph(FuncOp function);

  /// Only a search that repeats steps needs these.
  void predictCosts(const Target &target);

  /// Puts the steps in that order. One that is listed again is cloned, and later readers use the
  /// clone.
  void arrange(std::span<const int> sequence) const;

  memory::Schedule schedule;
  /// One for each step.
  SmallVector<Operation *> ops;

private:
  int addBuffer(int64_t bytes);
  void addCall(plan::CallOp call);
  /// Step `later` will come after a run of step `earlier`.
  void order(int earlier, int later);
  void orderAroundPause(int pause);
  void orderAssignments();
  void orderAroundDefinitions();

  FuncOp function;
  llvm::DenseMap<Value, int> buffers;
};

} // namespace nncc
