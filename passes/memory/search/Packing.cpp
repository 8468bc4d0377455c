#include "passes/memory/search/Packing.h"

#include "passes/memory/search/GreedyPacking.h"
#include "passes/memory/search/Timeline.h"

namespace nncc::memory {

int64_t liveBound(std::span<const Buffer> buffers) { return Timeline(buffers).liveBound(); }

Packing pack(std::span<const Buffer> buffers, const PackingOptions &options) {
  Timeline timeline(buffers);
  int64_t target = std::max(options.capacity.value_or(0), timeline.liveBound());
  Packing best = packGreedily(timeline, target);

  Packing result{std::vector<int64_t>(buffers.size()), best.bytes};
  for (size_t item = 0; item < timeline.items.size(); ++item)
    result.offsets[timeline.items[item].buffer] = best.offsets[item];
  return result;
}

} // namespace nncc::memory
