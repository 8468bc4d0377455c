#include "passes/memory/search/GreedyPacking.h"

#include <array>
#include <numeric>

namespace nncc::memory {

static Packing firstFit(const Timeline &timeline, std::span<const int> order) {
  struct Block {
    Span span;
    int64_t bottom, top;
  };
  std::vector<Block> blocks; // Lowest first.
  std::vector<int64_t> offsets(order.size());
  for (int index : order) {
    const Item &item = timeline.items[index];
    int64_t offset = 0;
    for (const Block &block : blocks) {
      if (block.bottom >= offset + item.size)
        break;
      if (block.span.overlaps(item.span))
        offset = std::max(offset, block.top);
    }
    blocks.insert(std::ranges::upper_bound(blocks, offset, {}, &Block::bottom),
                  {item.span, offset, offset + item.size});
    offsets[index] = offset;
  }
  return timeline.measure(std::move(offsets));
}

Packing packGreedily(const Timeline &timeline, int64_t target) {
  using Priority = std::pair<int64_t, int64_t>;
  static constexpr std::array<Priority (*)(const Item &), 4> priorities = {
      [](const Item &item) { return Priority(item.size, item.span.length()); },
      [](const Item &item) { return Priority(item.span.length(), item.size); },
      [](const Item &item) { return Priority(item.pressure, item.size); },
      [](const Item &item) { return Priority(item.span.end, -item.span.begin); },
  };

  std::optional<Packing> best;
  std::vector<int> order(timeline.items.size());
  for (auto priority : priorities) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int item) { return priority(timeline.items[item]); });
    Packing packing = firstFit(timeline, order);
    if (!best || packing.bytes < best->bytes)
      best = std::move(packing);
    if (best->bytes <= target)
      break;
  }
  return std::move(*best);
}

} // namespace nncc::memory
