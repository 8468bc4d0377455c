#pragma once

#include "runtime/backends/Workers.h"

namespace nncc::cpu::conv {

/// How many workers should share a layer. Waking them would take longer than a small one does.
inline int teamsFor(double products, int64_t weights) {
  constexpr double smallLayer = 1 << 18;
  return products < smallLayer && weights < smallLayer / 4 ? 1 : omp_get_max_threads();
}

/// A stretch of scratch that is the same for each team.
struct TeamScratch {
  explicit TeamScratch(int64_t floats = 0) : bytes(alignUp(floats * sizeof(float))) {}
  float *of(int team, void *scratch) const {
    return static_cast<float *>(scratch) + team * bytes / sizeof(float);
  }

  int64_t bytes;
};

} // namespace nncc::cpu::conv
