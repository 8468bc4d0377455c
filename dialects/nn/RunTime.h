#pragma once

#include "dialects/nn/Dialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

/// What functions and ops leave to run time. It holds for both dialects.
namespace nncc::nn {

/// Something about two sizes that the compiler could not prove, and that a run checks.
struct Requirement {
  std::string node;
  Size value, other;
  /// Otherwise `value` must be at most `other`.
  bool isEquality;
};

std::vector<Requirement> requirementsOf(Operation *function);
/// Whether they are, in any run that meets these.
bool areEqual(const Size &a, const Size &b, ArrayRef<Requirement> requirements);
/// False if one of them rules out these sizes.
bool mayOccur(const Size::Replacement &sizes, ArrayRef<Requirement> requirements);
/// Does nothing if it has one on the same sizes.
void addRequirement(Operation *function, const Requirement &requirement);

inline bool isRoutine(Operation *function) {
  return function->hasAttr(NNDialect::routineAttribute);
}
/// The function of that name in the module around `op`, or in a module within that. Throws if there
/// is none.
mlir::func::FuncOp findRoutine(Operation *op, StringRef name);

} // namespace nncc::nn
