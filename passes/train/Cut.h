#pragma once

#include "passes/train/Boxes.h"

#include "llvm/ADT/MapVector.h"

namespace nncc {

/// The bytes that an op writes in the arena, as far as can be told before it is lowered.
int64_t bytesWrittenBy(Operation *op);

/// A way to compute the last op of a region in parts, along one of its axes. The ops that cannot
/// follow, and all that feed them, stay whole.
class Cut {
public:
  /// Only ops of the `region`, which is in order, may read its other ops.
  Cut(ArrayRef<Operation *> region, size_t axis, int64_t count);

  /// The most bytes that an op then writes at a time.
  int64_t bytesAtOnce(Operation *op) const;
  /// The bytes written by all parts, beyond those of the whole.
  int64_t repeatedBytes() const;
  /// Whether another count of parts might get past a reshape that stopped these.
  bool isMisaligned = false;

  auto ops() const { return llvm::make_first_range(parts); }
  /// Puts parts in the place of the ops, which are left unused. `active` has the values whose
  /// gradients may be wanted.
  void apply(const llvm::DenseSet<Value> &active) const;

  size_t axis;
  int64_t count;

private:
  /// What each part needs of one op.
  using Needs = SmallVector<Box>;

  Value root() const { return parts.front().first->getResult(0); }
  bool follow(Operation *op, const Needs &needs, llvm::DenseMap<Operation *, Needs> &pending);
  Value buildPart(nn::Builder &b, int64_t part) const;
  Value findOnlySourceOfLoss(const llvm::DenseSet<Value> &active) const;
  Value buildWithGradient(nn::Builder &b, Value source) const;

  SmallVector<Operation *> region;
  /// The ops that are cut, from the last to the first.
  llvm::MapVector<Operation *, Needs> parts;
};

} // namespace nncc
