#include "passes/tile/bands/Streaming.h"

#include <algorithm>

namespace nncc::bands {

std::vector<int> orderForStreaming(const memory::Schedule &schedule) {
  constexpr int64_t large = 1 << 20;
  const auto &steps = schedule.steps;
  auto bytesIn = [&](const std::vector<int> &buffers) {
    int64_t bytes = 0;
    for (int buffer : buffers)
      bytes += schedule.sizes[buffer];
    return bytes;
  };
  auto feeds = [&](int writer, int reader) {
    const std::vector<int> &writes = steps[writer].writes;
    return std::ranges::find_first_of(writes, steps[reader].reads) != writes.end();
  };
  auto shrinks = [](int64_t from, int64_t to) { return from >= large && 2 * to <= from; };

  std::vector<int> order;
  for (int step = 0; step < std::ssize(steps); ++step) {
    auto place = order.end();
    if (shrinks(bytesIn(steps[step].reads), bytesIn(steps[step].writes)))
      place = std::find_if(order.rbegin(), order.rend(), [&](int other) {
                return feeds(other, step);
              }).base();
    order.insert(place, step);
  }
  for (int step = static_cast<int>(steps.size()); step-- > 0;)
    if (shrinks(bytesIn(steps[step].writes), bytesIn(steps[step].reads))) {
      const auto own = std::ranges::find(order, step);
      std::rotate(own, own + 1, std::find_if(own + 1, order.end(), [&](int other) {
                    return feeds(step, other);
                  }));
    }
  return order;
}

} // namespace nncc::bands
