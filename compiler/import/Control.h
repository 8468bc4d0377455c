#pragma once

#include "compiler/import/SizeReader.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

/// Branches and loops that each run decides.
namespace nncc::compose {

/// Ops that are built apart from the function around them, and may read its values. They are
/// dropped unless a branch or a loop takes them.
struct Routine {
  /// `build` is given an argument for each of `types`.
  Routine(nn::Builder &b, SizeReader &sizes, mlir::TypeRange types,
          llvm::function_ref<SmallVector<Value>(ValueRange)> build);

  mlir::OwningOpRef<mlir::func::FuncOp> function;
  SmallVector<Value> results;
};

/// Whether one tensor can stand for either of each pair of results.
bool canJoin(const Routine &first, const Routine &second);
/// The results of the first if `condition` is positive, and else those of the second.
SmallVector<Value> branch(nn::Builder &b, SizeReader &sizes, const Size &condition, Routine first,
                          Routine second);

/// What one trip of a loop gives.
struct Trip {
  SmallVector<Value> carried, stacked;
  Size continues = 1;
};

struct Loop {
  /// The most. It makes none unless `starts` is positive.
  Size trips, starts = 1;
  SmallVector<Value> carried;
  /// It is given the trip's number, and is called again if the carried sizes turn out to change.
  llvm::function_ref<Trip(const Size &, ValueRange)> body;
};

/// The last carried values, and then the stacked ones.
SmallVector<Value> loop(nn::Builder &b, SizeReader &sizes, const Loop &loop);

} // namespace nncc::compose
