#pragma once

#include "passes/Passes.h"
#include "passes/tile/bands/Schedule.h"

namespace nncc {

/// What a call of "bands" stands for, with a layer for each call in its body. Throws if its
/// parameters are malformed.
bands::Group groupOf(plan::CallOp op);

/// The same, for consecutive calls that are not in a body yet.
bands::Group groupOf(ArrayRef<plan::CallOp> calls, Dims axes, Dims scales, int64_t rows,
                     int64_t lanes);

/// Moves those calls, with their weights and views, into the body of a new call of "bands".
plan::CallOp wrapInGroup(ArrayRef<plan::CallOp> calls, const bands::Group &group,
                         float microseconds);

} // namespace nncc
