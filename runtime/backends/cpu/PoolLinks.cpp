#include "runtime/backends/cpu/PoolLinks.h"

#include <numeric>

namespace nncc::cpu {

std::optional<PoolLinks> PoolLinks::of(const Call &call, bool isGradient) {
  auto holdsChannels = [](const Layout &input) { return input.isContiguousAlong(1); };
  if (!std::ranges::all_of(call.inputs, holdsChannels) ||
      !std::ranges::all_of(call.outputs, &Layout::isChannelsLast))
    return std::nullopt;
  const Layout &result = call.outputs[0], &pooled = isGradient ? call.inputs[0] : result;
  Pooling pooling(call, isGradient ? result : call.inputs[0]);
  const Window &window = pooling.window;
  if (elementCount(window.kernel) > std::numeric_limits<int32_t>::max())
    return std::nullopt;

  PoolLinks tables;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    constexpr int64_t largestTable = 1 << 23;
    int64_t windows = pooled.shape[axis + 2], size = result.shape[axis + 2];
    if (windows > largestTable / window.kernel[axis] || size > largestTable)
      return std::nullopt;
    int64_t innerTaps = elementCount(Dims(window.kernel).subspan(axis + 1));
    std::vector<std::pair<int64_t, Link>> owned;
    for (int64_t position = 0; position < windows; ++position) {
      auto [tap, end] = window.tapsWithin(axis, position, 0, pooling.input.shape[axis + 2]);
      for (; tap < end; ++tap) {
        int64_t owner = position, other = window.source(axis, position, tap);
        if (isGradient)
          std::swap(owner, other);
        owned.emplace_back(
            owner, Link{{other * call.inputs.front().strides[axis + 2],
                         other * call.inputs.back().strides[axis + 2]},
                        static_cast<int32_t>(tap * innerTaps),
                        pooling.isAverage ? 1.0f / pooling.countedTaps(axis, position) : 1});
      }
    }
    std::ranges::stable_sort(owned, {}, &std::pair<int64_t, Link>::first);
    auto &[starts, links] = tables.axes[3 - window.rank() + axis];
    starts.assign(size + 1, 0);
    links.clear();
    for (const auto &[owner, link] : owned) {
      ++starts[owner + 1];
      links.push_back(link);
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
  }
  return tables;
}

} // namespace nncc::cpu
