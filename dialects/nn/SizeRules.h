#pragma once

#include "dialects/Bridge.h"

/// The sizes of kernels' results, where their operands' vary. A kernel's `check` knows only
/// numbers: it still judges the call at the planned sizes, and again at each run's.
namespace nncc::nn {

class Builder;

/// A kernel op that is about to be made. A rule may cut operands to sizes that must be equal.
struct SizeQuery {
  Sizes attribute(StringRef name) const;

  Builder &builder;
  SmallVector<Value> operands;
  ArrayRef<mlir::NamedAttribute> attributes;
};

/// NumPy's rule, for sizes that are 1 or equal as they are written. Throws for others.
Sizes broadcastSizes(const Sizes &a, const Sizes &b);

// Each gives the first result's sizes. Any other result has the same, or fixed ones. Where the
// operands are malformed they may give anything, since the kernel's check comes next.
Sizes requireFixedSizes(SizeQuery &query);
Sizes sizesOfAttention(SizeQuery &query);
Sizes sizesOfCodedDense(SizeQuery &query);
Sizes sizesOfCodedGather(SizeQuery &query);
Sizes sizesOfConcat(SizeQuery &query);
Sizes sizesOfConvolution(SizeQuery &query);
Sizes sizesOfDense(SizeQuery &query);
Sizes sizesOfGather(SizeQuery &query);
Sizes sizesOfInput(SizeQuery &query);
Sizes sizesOfIota(SizeQuery &query);
Sizes sizesOfMap(SizeQuery &query);
Sizes sizesOfPool(SizeQuery &query);
Sizes sizesOfProduct(SizeQuery &query);
Sizes sizesOfReduction(SizeQuery &query);
Sizes sizesOfResample(SizeQuery &query);
Sizes sizesOfRoiAlign(SizeQuery &query);
Sizes sizesOfScatter(SizeQuery &query);
Sizes sizesOfTopK(SizeQuery &query);
Sizes sizesOfTransposedConvolution(SizeQuery &query);

} // namespace nncc::nn
