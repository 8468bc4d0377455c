#pragma once

#include "runtime/backends/cpu/conv/Sweep.h"
#include "runtime/backends/cpu/conv/Tile.h"

namespace nncc::cpu::conv {

/// Part of a packed weight: blocks x taps x channels x `shape.columns` filters. It should fit in
/// the second-level cache.
struct Panel {
  static constexpr int64_t mostChannels = 1024;

  const float *weights;
  TileShape shape;
  int64_t filters, channels;
  int64_t blockStep, tapStep;
  /// The panel that comes next, if it is arranged like this one and has to come from memory.
  const float *upcoming = nullptr;
};

/// Applies `panel` to some pixels of `sweep`, on this thread. `input` points to the panel's first
/// channel, and `epilogue` to its first filter. It reads only what those pixels' windows cover.
void convolve(const Sweep &sweep, Range pixels, const float *input, int64_t channelStep,
              const Panel &panel, const Epilogue &epilogue);

} // namespace nncc::cpu::conv
