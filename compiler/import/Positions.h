#pragma once

#include "dialects/nn/Dialect.h"

/// Integer tensors that only count positions.
namespace nncc::compose {

/// The layout whose offset at each index is the element of `integers` there, if one can be found.
std::optional<SizedLayout> asOffsets(Value integers);

/// Whether `points`, whose last axis holds coordinates, has each position of the first axes of
/// `shape` at that very position.
bool listsEveryPosition(Value points, const Sizes &shape);

} // namespace nncc::compose
