#pragma once

#include "compiler/import/SizeReader.h"

namespace nncc::compose {

/// The positions at which a vector is not zero, as int64s. Each run measures how many there are.
Value positionsOfTrue(nn::Builder &b, SizeReader &sizes, Value vector);

/// For each axis of `shape`, the coordinates of these positions among all its elements.
SmallVector<Value> unravel(nn::Builder &b, Value positions, const Sizes &shape);

} // namespace nncc::compose
