#include "passes/memory/search/Packing.h"

#include "passes/memory/search/ExactPacking.h"
#include "passes/memory/search/GreedyPacking.h"
#include "passes/memory/search/Timeline.h"

#include <numeric>

namespace nncc::memory {

/// Searches for a packing of `target` bytes, and failing that for any smaller than `best`.
static void improve(const Timeline &timeline, Packing &best, int64_t target, int64_t steps) {
  int64_t missed = target - 1;
  auto attempt = [&](int64_t capacity, int64_t allowance) {
    steps -= allowance;
    if (std::optional<Packing> packing = packExactly(timeline, capacity, allowance))
      best = std::move(*packing);
    else
      missed = capacity;
    steps += allowance;
  };

  if (best.bytes > target)
    attempt(target, steps / 2);
  // A little slack makes most problems easy, so try that before bisecting.
  if (int64_t near = target + target / 128; missed < near && near < best.bytes)
    attempt(near, steps / 2);
  while (steps > 0 && best.bytes - missed > 1)
    attempt(std::midpoint(missed, best.bytes), steps / 3);
}

int64_t liveBound(std::span<const Buffer> buffers) { return Timeline(buffers).liveBound(); }

Packing pack(std::span<const Buffer> buffers, const PackingOptions &options) {
  Timeline timeline(buffers);
  int64_t target = std::max(options.capacity.value_or(0), timeline.liveBound());
  Packing best = packGreedily(timeline, target);
  improve(timeline, best, target, options.maxSteps);

  Packing result{std::vector<int64_t>(buffers.size()), best.bytes};
  for (size_t item = 0; item < timeline.items.size(); ++item)
    result.offsets[timeline.items[item].buffer] = best.offsets[item];
  return result;
}

} // namespace nncc::memory
