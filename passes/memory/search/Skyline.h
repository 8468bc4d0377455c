#pragma once

#include "passes/memory/search/Timeline.h"

#include <ranges>

namespace nncc::memory {

/// The moments whose state rules out every completion of a partial packing.
using Conflict = Span;

/// A partial packing, built from the bottom up, whose changes can be undone. Each moment has a
/// floor, and the items not yet placed must all go above it.
class Skyline {
public:
  Skyline(const Timeline &timeline, int64_t capacity);

  int64_t floor(int moment) const { return floors[moment]; }
  /// The space at a moment that the items still to come can afford to waste.
  int64_t slack(int moment) const { return capacity - floors[moment] - loads[moment]; }
  /// Whether a waiting item is live at `moment`.
  bool isOpen(int moment) const { return loads[moment] > 0; }
  /// Whether a waiting item is live both at `moment` and at the one before.
  bool isJoined(int moment) const { return crossings[moment] > 0; }

  bool isWaiting(int item) const { return offsets[item] < 0; }
  /// Whether an item waits, and may go directly on the floor of its first moment.
  bool canRest(int item) const {
    return isWaiting(item) && lowest[item] == floors[items[item].span.begin];
  }
  /// The items whose first moment is in `span`.
  auto beginningIn(Span span) const {
    return std::views::iota(firstBeginning[span.begin], firstBeginning[span.end]);
  }
  const std::vector<int64_t> &placement() const { return offsets; }

  /// Puts an item that can rest on the floor, which must be level under it.
  std::optional<Conflict> place(int item);
  /// Records that an item does not go on the present floor, nor does any just like it.
  std::optional<Conflict> exclude(int item);
  /// Gives up the space in a valley where no item can rest, as far as its lower rim.
  std::optional<Conflict> fill(Span valley);

  size_t checkpoint() const { return trail.size(); }
  void rollBack(size_t checkpoint);

  /// The work done so far, which the search adds to.
  int64_t steps = 0;
  /// The moment that ran out of space in the last conflict.
  int culprit = 0;

private:
  struct Change {
    enum Kind { Placed, Filled, Lifted, Excluded } kind;
    /// An item, or for `Filled` a moment.
    int index;
    int64_t before;
  };

  template <typename Visit>
  void forEachWaiting(Span span, Visit visit);
  void lift(int item, int64_t offset, Span &lifted);
  std::optional<Conflict> findOverflow(Span span);
  Conflict explainOverflow(int moment);

  const std::vector<Item> &items;
  int64_t capacity;

  // For each moment.
  /// The first item that begins then or later, and the first that is live then.
  std::vector<int> firstBeginning, firstLive;
  std::vector<int64_t> floors;
  /// The bytes of the waiting items, and how many of them were also live the moment before.
  std::vector<int64_t> loads;
  std::vector<int> crossings;
  /// The item last seen to be low enough to start the moment's stack. Only a hint.
  std::vector<int> witnesses;

  // For each item.
  std::vector<int64_t> offsets;
  /// At least the highest floor under the item, and more if it is barred from resting there.
  std::vector<int64_t> lowest;
  /// The last floor on which the item was tried in vain.
  std::vector<int64_t> excludedAt;

  std::vector<Change> trail;
};

} // namespace nncc::memory
