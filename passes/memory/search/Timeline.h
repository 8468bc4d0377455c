#pragma once

#include "passes/memory/search/Packing.h"

#include <algorithm>

namespace nncc::memory {

/// The moments [begin, end) of a timeline.
struct Span {
  int begin = 0, end = 0;

  int length() const { return end - begin; }
  bool overlaps(Span other) const { return begin < other.end && other.begin < end; }
  bool contains(Span other) const { return begin <= other.begin && other.end <= end; }
  Span hull(Span other) const { return {std::min(begin, other.begin), std::max(end, other.end)}; }
  bool operator==(const Span &) const = default;
};

/// A buffer that takes up space.
struct Item {
  Span span;
  int64_t size;
  /// The most bytes live at one moment of `span`.
  int64_t pressure;
  /// Its index among the caller's buffers.
  size_t buffer;
};

/// A packing problem with time cut down to the moments that matter: those just before a buffer
/// ends, if another has begun since the last. Every other live set is a subset of one of these.
struct Timeline {
  explicit Timeline(std::span<const Buffer> buffers);

  int moments() const { return static_cast<int>(loads.size()); }
  int64_t liveBound() const { return loads.empty() ? 0 : std::ranges::max(loads); }

  /// The packing that puts each item at its offset.
  Packing measure(std::vector<int64_t> offsets) const;

  /// In order of their first moment.
  std::vector<Item> items;
  /// The bytes live at each moment.
  std::vector<int64_t> loads;
};

} // namespace nncc::memory
