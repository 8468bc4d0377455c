#pragma once

#include <algorithm>
#include <cstdint>

namespace nncc {

/// The numbers from `begin` up to, but not including, `end`.
struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
  bool contains(int64_t value) const { return begin <= value && value < end; }
  Range within(Range bounds) const {
    return {std::clamp(begin, bounds.begin, bounds.end), std::clamp(end, bounds.begin, bounds.end)};
  }
  /// One of `parts` nearly equal parts.
  Range share(int64_t part, int64_t parts) const {
    auto start = [&](int64_t i) { return begin + size() / parts * i + size() % parts * i / parts; };
    return {start(part), start(part + 1)};
  }
  bool operator==(const Range &) const = default;
};

/// Calls `visitor` on the consecutive parts of `whole`, all but the last of which have `size`.
template <typename Visitor>
void forEachPart(Range whole, int64_t size, Visitor &&visitor) {
  for (int64_t begin = whole.begin; begin < whole.end; begin += size)
    visitor(Range{begin, std::min(begin + size, whole.end)});
}

} // namespace nncc
