#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace nncc::memory {

struct Step {
  /// Indices of buffers. Reads may repeat.
  std::vector<int> reads, writes;
  /// Read buffers, of the same size as `writes[0]`, whose storage `writes[0]` takes over if this
  /// step is their last reader.
  std::vector<int> mayOverwrite;
  /// Live during this step only.
  int64_t scratch = 0;
  /// The time that it takes, in any one unit.
  int64_t cost = 0;
  /// Whether it may run again, to write its buffers anew.
  bool isRepeatable = false;
  /// Consumers that change something that it reads, so that it cannot run after them.
  std::vector<int> spoilers = {};
};

/// Each buffer is written by one step, and is live from there to its last reader.
struct Schedule {
  /// A buffer outside the arena has size 0, but still orders the steps.
  std::vector<int64_t> sizes;
  /// In a valid order.
  std::vector<Step> steps;
};

/// The most bytes live during one step when the steps run in `order`.
int64_t peakBytes(const Schedule &schedule, std::span<const int> order);

/// The indices of the steps in an order whose peak is low, and never above that of the given order.
/// It departs from the given order, which is good for caches, only to lower the peak.
std::vector<int> orderForLowPeak(const Schedule &schedule);

} // namespace nncc::memory
