#pragma once

#include "passes/Passes.h"
#include "runtime/bands/Schedule.h"

namespace nncc {

/// What consecutive calls would be as a group, with a layer for each.
bands::Group groupOf(ArrayRef<plan::CallOp> calls, Dims axes, Dims scales, int64_t rows,
                     int64_t lanes);

/// Moves those calls, with their weights and views, into the body of a new call of "bands", and
/// writes the steps of their schedule after them. Throws as `bands::Schedule` does.
plan::CallOp wrapInGroup(ArrayRef<plan::CallOp> calls, const bands::Group &group,
                         const Target &target, float microseconds);
/// The same, but it leaves the schedule to the runtime, and sets aside room for any.
plan::CallOp wrapInSizedGroup(ArrayRef<plan::CallOp> calls, const bands::Group &group,
                              const Target &target, float microseconds);

} // namespace nncc
