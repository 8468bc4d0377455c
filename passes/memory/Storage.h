#pragma once

#include "passes/Passes.h"

namespace nncc {

/// The function result that the buffer `root` is returned as, if any.
std::optional<unsigned> returnedAs(Value root);

/// Whether `root` is a call's result that is neither an output nor a variable.
bool isTransient(Value root);

/// The inputs whose storage the call's first result could take over if nothing read them later.
SmallVector<unsigned> overwritableInputs(plan::CallOp call);

/// The memory that a chain of results share, each written over the one before.
struct Storage {
  SmallVector<mlir::OpResult> results;
  /// Aligned.
  int64_t bytes;
  /// The positions, among the function's calls, of the first write and of the last use.
  int64_t firstStep, lastStep;
  /// Set if it is the caller's buffer for a function result, and so outside the arena.
  std::optional<unsigned> output;
};

/// All of a function's storage but its variables', in the order of first writes.
std::vector<Storage> findStorage(FuncOp function);

/// The bytes of storage and scratch that are live in the arena at each call, and then a 0.
Shape liveBytes(FuncOp function);

/// What a range of the arena holds from one call to another, both included.
struct Allocation {
  std::string name;
  int64_t offset, bytes, firstStep, lastStep;
};
/// Of a function whose buffers are placed. Variables are left out.
std::vector<Allocation> findAllocations(FuncOp function);

/// See `Cost`.
double predictMicroseconds(plan::CallOp call, const Target &target);

/// The user's name for what `op` computes.
std::string labelOf(Operation *op);

// The passes of these names.
void shareStorage(FuncOp function);
void assignBuffers(FuncOp function);

} // namespace nncc
