#pragma once

#include "runtime/backends/Workers.h"
#include "runtime/core/Range.h"

namespace nncc::cpu::conv {

/// How many workers should share a layer. Waking them would take longer than a small one does.
inline int teamsFor(double products, int64_t weights) {
  constexpr double smallLayer = 1 << 18;
  return products < smallLayer && weights < smallLayer / 4 ? 1 : workerCount();
}

/// How teams share a layer: each takes some of its pixels and some of its blocks of filters.
struct WorkSplit {
  WorkSplit() = default;
  /// The split that leaves one team the least to multiply and to fetch.
  WorkSplit(int teams, int64_t blocks, int64_t blockBytes, int64_t pixels, int64_t pixelBytes) {
    constexpr double bytesMultipliedEachCycle = 128, bytesFetchedEachCycle = 10;
    double least = INFINITY;
    for (int count = 1; count <= teams; ++count) {
      double weights = ceilDiv(blocks, count) * blockBytes,
             ownPixels = ceilDiv(pixels, teams / count),
             cycles = weights * ownPixels / bytesMultipliedEachCycle +
                      (weights + ownPixels * pixelBytes) / bytesFetchedEachCycle;
      if (teams % count == 0 && cycles < least)
        std::tie(least, filterTeams, pixelTeams) = std::tuple(cycles, count, teams / count);
    }
  }

  int teams() const { return filterTeams * pixelTeams; }
  Range pixelsOf(int team, int64_t all) const {
    return Range{0, all}.share(team / filterTeams, pixelTeams);
  }
  Range blocksOf(int team, int64_t all) const {
    return Range{0, all}.share(team % filterTeams, filterTeams);
  }

  int filterTeams = 1, pixelTeams = 1;
};

/// A stretch of scratch that is the same for each team.
struct TeamScratch {
  explicit TeamScratch(int64_t floats = 0) : bytes(alignUp(floats * sizeof(float))) {}
  float *of(int team, void *scratch) const {
    return reinterpret_cast<float *>(static_cast<std::byte *>(scratch) + team * bytes);
  }

  int64_t bytes;
};

} // namespace nncc::cpu::conv
