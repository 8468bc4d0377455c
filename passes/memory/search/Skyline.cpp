#include "passes/memory/search/Skyline.h"

#include <limits>
#include <numeric>

namespace nncc::memory {

static constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();

Skyline::Skyline(const Timeline &timeline, int64_t capacity)
    : items(timeline.items), capacity(capacity), firstBeginning(timeline.moments() + 1),
      floors(timeline.moments()), loads(timeline.loads), crossings(timeline.moments() + 1),
      offsets(items.size(), -1), lowest(items.size()), excludedAt(items.size(), -1) {
  for (int item = 0; item < std::ssize(items); ++item) {
    Span span = items[item].span;
    ++firstBeginning[span.begin + 1];
    ++crossings[span.begin + 1];
    --crossings[span.end];
    if (span.end > std::ssize(firstLive))
      firstLive.resize(span.end, item);
  }
  std::partial_sum(firstBeginning.begin(), firstBeginning.end(), firstBeginning.begin());
  std::partial_sum(crossings.begin(), crossings.end(), crossings.begin());
  witnesses = firstLive;
}

template <typename Visit>
void Skyline::forEachWaiting(Span span, Visit visit) {
  int first = firstLive[span.begin];
  int last = firstBeginning[span.end];
  steps += last - first;
  for (int item = first; item < last; ++item)
    if (isWaiting(item) && items[item].span.end > span.begin)
      visit(item);
}

void Skyline::lift(int item, int64_t offset, Span &lifted) {
  if (lowest[item] >= offset)
    return;
  trail.push_back({Change::Lifted, item, lowest[item]});
  lowest[item] = offset;
  lifted = lifted.hull(items[item].span);
  steps += 4;
}

std::optional<Conflict> Skyline::place(int item) {
  Span span = items[item].span;
  int64_t bottom = lowest[item];
  int64_t top = bottom + items[item].size;
  trail.push_back({Change::Placed, item, bottom});
  offsets[item] = bottom;
  for (int moment = span.begin; moment < span.end; ++moment) {
    floors[moment] = top;
    loads[moment] -= items[item].size;
    crossings[moment] -= moment > span.begin;
  }

  Span lifted = span;
  forEachWaiting(span, [&](int other) {
    // Two items with one lifetime can trade places, and the other way up has already failed.
    bool isMirror = excludedAt[other] == bottom && items[other].span == span;
    lift(other, top + isMirror, lifted);
  });
  return findOverflow(lifted);
}

std::optional<Conflict> Skyline::exclude(int item) {
  Span span = items[item].span;
  int64_t bottom = lowest[item];
  // Off the floor, it has to rest on another item.
  int64_t support = capacity;
  forEachWaiting(span, [&](int other) {
    if (other != item)
      support = std::min(support, bottom + items[other].size);
  });

  Span lifted = span;
  for (int twin : beginningIn({span.begin, span.begin + 1})) {
    if (!canRest(twin) || items[twin].span != span || items[twin].size != items[item].size)
      continue;
    trail.push_back({Change::Excluded, twin, excludedAt[twin]});
    excludedAt[twin] = bottom;
    lift(twin, support, lifted);
  }
  culprit = span.begin;
  return support + items[item].size > capacity ? span : findOverflow(span);
}

std::optional<Conflict> Skyline::fill(Span valley) {
  int64_t bottom = floors[valley.begin];
  int64_t rim = std::min(isJoined(valley.begin) ? floors[valley.begin - 1] : unbounded,
                         isJoined(valley.end) ? floors[valley.end] : unbounded);
  culprit = valley.begin;
  // If an item fits in the space, moving it there would give a packing already ruled out.
  for (int item : beginningIn(valley))
    if (isWaiting(item) && valley.contains(items[item].span) && items[item].size <= rim - bottom)
      return valley;

  for (int moment = valley.begin; moment < valley.end; ++moment) {
    trail.push_back({Change::Filled, moment, bottom});
    floors[moment] = rim;
  }
  Span lifted = valley;
  // An item inside the valley would have nothing under it at the height of the rim.
  forEachWaiting(valley,
                 [&](int item) { lift(item, rim + valley.contains(items[item].span), lifted); });
  return findOverflow(lifted);
}

/// The items of one moment form a stack, so one of them must be able to start low enough for all.
std::optional<Conflict> Skyline::findOverflow(Span span) {
  steps += span.length();
  for (int moment = span.begin; moment < span.end; ++moment) {
    auto startsStack = [&](int item) {
      return isWaiting(item) && lowest[item] + loads[moment] <= capacity;
    };
    if (!isOpen(moment) || startsStack(witnesses[moment]))
      continue;
    int item = firstBeginning[moment + 1] - 1;
    while (item >= firstLive[moment] && (items[item].span.end <= moment || !startsStack(item)))
      --item;
    steps += firstBeginning[moment + 1] - item;
    if (item < firstLive[moment])
      return explainOverflow(moment);
    witnesses[moment] = item;
  }
  return std::nullopt;
}

/// Reaches from `moment` to the nearest floors that hold each of its items too high.
Conflict Skyline::explainOverflow(int moment) {
  culprit = moment;
  int64_t limit = capacity - loads[moment];
  Conflict conflict{moment, moment + 1};
  int left = moment;
  int right = moment;
  while (left >= 0 && floors[left] <= limit)
    --left;
  while (right < std::ssize(floors) && floors[right] <= limit)
    ++right;
  steps += right - left;

  forEachWaiting(conflict, [&](int item) {
    Span span = items[item].span;
    bool heldLeft = span.begin <= left;
    bool heldRight = right < span.end;
    if (heldLeft && (!heldRight || moment - left <= right - moment))
      conflict = conflict.hull({left, left + 1});
    else
      conflict = conflict.hull(heldRight ? Span{right, right + 1} : span);
  });
  return conflict;
}

void Skyline::rollBack(size_t checkpoint) {
  for (; trail.size() > checkpoint; trail.pop_back()) {
    auto [kind, index, before] = trail.back();
    switch (kind) {
    case Change::Placed:
      offsets[index] = -1;
      for (int moment = items[index].span.begin; moment < items[index].span.end; ++moment) {
        floors[moment] = before;
        loads[moment] += items[index].size;
        crossings[moment] += moment > items[index].span.begin;
      }
      break;
    case Change::Filled:
      floors[index] = before;
      break;
    case Change::Lifted:
      lowest[index] = before;
      break;
    case Change::Excluded:
      excludedAt[index] = before;
      break;
    }
  }
}

} // namespace nncc::memory
