#include "passes/memory/search/Timeline.h"

#include "runtime/core/Error.h"

#include <tuple>

namespace nncc::memory {

Timeline::Timeline(std::span<const Buffer> buffers) {
  // At one time, ends sort before beginnings.
  std::vector<std::tuple<int64_t, bool, size_t>> events;
  int64_t total = 0;
  for (size_t index = 0; index < buffers.size(); ++index) {
    const Buffer &buffer = buffers[index];
    require(buffer.size >= 0, "buffer {} has the negative size {}", index, buffer.size);
    if (buffer.size == 0 || buffer.lower >= buffer.upper)
      continue;
    total = checkedAdd(total, buffer.size);
    events.emplace_back(buffer.lower, true, index);
    events.emplace_back(buffer.upper, false, index);
  }
  // The searches add a few heights, each at most the total, without further checks.
  require(total < int64_t{1} << 61, "the sizes add up to {} bytes, which is too many", total);
  std::ranges::sort(events);

  std::vector<size_t> itemOf(buffers.size());
  int64_t live = 0;
  bool rising = false;
  for (auto [time, begins, index] : events) {
    int64_t size = buffers[index].size;
    if (begins) {
      itemOf[index] = items.size();
      items.push_back({.span = {moments(), 0}, .size = size, .pressure = 0, .buffer = index});
    } else {
      if (rising)
        loads.push_back(live);
      Item &item = items[itemOf[index]];
      item.span.end = moments();
      item.pressure = *std::max_element(loads.begin() + item.span.begin, loads.end());
    }
    live += begins ? size : -size;
    rising = begins;
  }
}

Packing Timeline::measure(std::vector<int64_t> offsets) const {
  int64_t bytes = 0;
  for (size_t item = 0; item < items.size(); ++item)
    bytes = std::max(bytes, offsets[item] + items[item].size);
  return {std::move(offsets), bytes};
}

} // namespace nncc::memory
