#pragma once

#include "runtime/backends/cpu/Cpu.h"

#include <functional>

namespace nncc::cpu {

/// How to cut a call whose kernel runs on one thread, or needs scratch as large as its result.
struct Cut {
  /// Of the result, from the outermost in memory. Each is cut only once those before are single.
  Shape axes;
  int teams;
  /// What a part of the result should hold at most.
  int64_t mostElements = maxElements;
};

/// For a layer with a weight: the axes along which its operands stay dense when they are cut.
Shape outerAxesOf(const Call &call, const LinearLayer &layer);

/// Shares the parts among the teams. `select` gets each distinct part for one worker or, if there
/// is only one part, for all. Null if it gives null for any, or if two pack the weight differently.
Selection selectInParts(const Call &call, const Cut &cut,
                        const std::function<Selection(const Call &)> &select);

} // namespace nncc::cpu
