// Any packing can be let fall until each item rests on another or on the ground, so the search
// builds only those. In a valley of the skyline, an item either lies on the floor or does not; when
// none is left that can, the valley is filled in. Three things make that fast:
//  - stretches of time that no waiting item joins are solved separately;
//  - a conflict names the moments behind it, and skips the choices made elsewhere;
//  - runs are short, and each starts where the earlier ones met their conflicts.

#include "passes/memory/search/ExactPacking.h"

#include "passes/memory/search/Random.h"
#include "passes/memory/search/Skyline.h"

#include <array>
#include <bit>
#include <limits>

namespace nncc::memory {
namespace {

constexpr int64_t conflictsPerRun = 100;
/// What one conflict adds to the blame of its moment, and what every moment starts with.
constexpr int64_t blameUnit = 16;
/// Bounds on the stack and the heap, which only very large problems reach.
constexpr int maxDepth = 8000;
constexpr size_t maxChanges = size_t{1} << 24;

/// 1, 1, 2, 1, 1, 2, 4, ...: run lengths that waste little, whatever the best length is.
int64_t luby(uint64_t run) {
  while (!std::has_single_bit(run + 1))
    run -= std::bit_floor(run) - 1;
  return static_cast<int64_t>((run + 1) / 2);
}

/// Where to branch: a moment of a valley, or none if no item can rest in that valley.
struct Site {
  Span valley;
  std::optional<int> moment;
};

class Search {
public:
  Search(const Timeline &timeline, int64_t capacity, int64_t maxSteps)
      : timeline(timeline), items(timeline.items), skyline(timeline, capacity),
        slackUnit(capacity / 64 + 1), maxSteps(maxSteps), blame(timeline.moments(), blameUnit),
        choiceChanges(timeline.moments() + 1), priorities(items.size()) {}

  std::optional<Packing> run() {
    for (Span part : split({0, timeline.moments()}))
      if (!solveWithRestarts(part))
        return std::nullopt;
    return timeline.measure(skyline.placement());
  }

  int64_t steps() const { return skyline.steps; }

private:
  bool solveWithRestarts(Span part);
  void prepareRun(Span part);
  std::optional<Conflict> solve(Span part, int depth);
  std::optional<Conflict> solveParts(Span span, int depth);
  std::vector<Span> split(Span span);
  Site chooseSite(Span part);
  bool countChoices(Span valley);
  int chooseItem(Span valley, int moment);

  bool mustRestart() const { return conflictsLeft <= 0 || steps() >= maxSteps; }

  std::optional<Conflict> record(std::optional<Conflict> conflict) {
    if (conflict) {
      --conflictsLeft;
      blame[skyline.culprit] += blameUnit;
    }
    return conflict;
  }

  const Timeline &timeline;
  const std::vector<Item> &items;
  Skyline skyline;
  /// Slack well below this is as good as none.
  int64_t slackUnit;
  int64_t maxSteps;
  int64_t conflictsLeft = 0;
  Random random;
  /// For each moment, a fading count of the conflicts there.
  std::vector<int64_t> blame;
  /// For each moment of a valley, how many more items can rest there than at the moment before.
  std::vector<int> choiceChanges;
  /// Scores are only multiplied, divided and compared, which rounds alike on every machine.
  std::vector<double> priorities;
};

bool Search::solveWithRestarts(Span part) {
  size_t start = skyline.checkpoint();
  for (uint64_t run = 1; steps() < maxSteps; ++run) {
    prepareRun(part);
    conflictsLeft = conflictsPerRun * luby(run);
    if (!solve(part, 0))
      return true;
    if (!mustRestart())
      return false;
    skyline.rollBack(start);
  }
  return false;
}

/// No one order of the items suits every problem, so each run draws its own.
void Search::prepareRun(Span part) {
  int kind = random.below(4);
  for (int item : skyline.beginningIn(part)) {
    auto size = static_cast<double>(items[item].size);
    auto pressure = static_cast<double>(items[item].pressure);
    double length = items[item].span.length();
    std::array measures = {size * length, size, length, pressure * length};
    priorities[item] = measures[kind] * (1000 + random.below(500));
  }
  for (int moment = part.begin; moment < part.end; ++moment)
    blame[moment] -= (blame[moment] - blameUnit) / 4;
}

/// Places every waiting item of `part`. On a conflict, the caller rolls the skyline back.
std::optional<Conflict> Search::solve(Span part, int depth) {
  if (depth > maxDepth || skyline.checkpoint() > maxChanges)
    maxSteps = 0;

  struct Inference {
    Span changed;
    Conflict reason;
  };
  std::vector<Inference> inferences;
  std::optional<Conflict> conflict;
  while (!conflict) {
    if (mustRestart())
      return part;
    auto [valley, moment] = chooseSite(part);
    if (!moment) {
      inferences.push_back({valley, {valley.begin - 1, valley.end + 1}});
      conflict = record(skyline.fill(valley));
      continue;
    }

    int item = chooseItem(valley, *moment);
    size_t checkpoint = skyline.checkpoint();
    conflict = record(skyline.place(item));
    if (!conflict)
      conflict = solveParts(part, depth + 1);
    if (!conflict)
      return std::nullopt;
    skyline.rollBack(checkpoint);

    // If the item played no part in the conflict, moving it will not help.
    Span span = items[item].span;
    if (!conflict->overlaps(span))
      break;
    inferences.push_back({span, conflict->hull(span)});
    conflict = record(skyline.exclude(item));
  }

  for (auto [changed, reason] : std::views::reverse(inferences))
    if (conflict->overlaps(changed))
      conflict = conflict->hull(reason);
  return conflict;
}

std::optional<Conflict> Search::solveParts(Span span, int depth) {
  std::vector<Span> parts = split(span);
  // The likeliest to fail goes first, before any work is spent on the others.
  std::ranges::stable_sort(parts, std::greater(), [&](Span part) {
    return *std::max_element(blame.begin() + part.begin, blame.begin() + part.end);
  });
  for (Span part : parts)
    if (std::optional<Conflict> conflict = solve(part, depth))
      return conflict;
  return std::nullopt;
}

/// The stretches of `span` that waiting items hold together.
std::vector<Span> Search::split(Span span) {
  std::vector<Span> parts;
  for (int moment = span.begin; moment < span.end; ++moment) {
    if (skyline.isJoined(moment))
      ++parts.back().end;
    else if (skyline.isOpen(moment))
      parts.push_back({moment, moment + 1});
  }
  skyline.steps += span.length();
  return parts;
}

/// Prefers the moment with the fewest choices, the least slack and the most blame.
Site Search::chooseSite(Span part) {
  constexpr int fixedCost = 100;
  skyline.steps += part.length() + fixedCost;

  Site best;
  double bestScore = std::numeric_limits<double>::infinity();
  for (Span level{part.begin, part.begin}; level.end < part.end; level.begin = level.end) {
    int64_t floor = skyline.floor(level.begin);
    while (level.end < part.end && skyline.floor(level.end) == floor)
      ++level.end;
    if ((level.begin > part.begin && skyline.floor(level.begin - 1) < floor) ||
        (level.end < part.end && skyline.floor(level.end) < floor))
      continue;
    if (!countChoices(level))
      return {level, std::nullopt};

    for (int moment = level.begin, choices = 0; moment < level.end; ++moment) {
      choices += choiceChanges[moment];
      double score = static_cast<double>(skyline.slack(moment) + slackUnit) * choices /
                     static_cast<double>(blame[moment]);
      if (choices > 0 && score < bestScore) {
        bestScore = score;
        best = {level, moment};
      }
    }
  }
  return best;
}

/// Fills in `choiceChanges`, and says whether any item can rest in the valley.
bool Search::countChoices(Span valley) {
  std::fill_n(choiceChanges.begin() + valley.begin, valley.length() + 1, 0);
  bool any = false;
  for (int item : skyline.beginningIn(valley)) {
    if (!skyline.canRest(item))
      continue;
    ++choiceChanges[items[item].span.begin];
    --choiceChanges[items[item].span.end];
    any = true;
  }
  skyline.steps += std::ssize(skyline.beginningIn(valley)) + 2 * valley.length();
  return any;
}

/// Prefers an item that leaves the skyline smooth: one that touches a wall, or is level with it.
int Search::chooseItem(Span valley, int moment) {
  int best = 0;
  std::pair<int, double> bestScore(-1, 0);
  for (int item : skyline.beginningIn({valley.begin, moment + 1})) {
    ++skyline.steps;
    Span span = items[item].span;
    if (!skyline.canRest(item) || span.end <= moment)
      continue;
    int64_t top = skyline.floor(moment) + items[item].size;
    int fit = 0;
    if (span.begin == valley.begin)
      fit += 1 + (skyline.isJoined(span.begin) && skyline.floor(span.begin - 1) == top);
    if (span.end == valley.end)
      fit += 1 + (skyline.isJoined(span.end) && skyline.floor(span.end) == top);
    if (std::pair score(fit, priorities[item]); score > bestScore) {
      bestScore = score;
      best = item;
    }
  }
  return best;
}

} // namespace

std::optional<Packing> packExactly(const Timeline &timeline, int64_t capacity, int64_t &steps) {
  Search search(timeline, capacity, steps);
  std::optional<Packing> packing = search.run();
  steps -= search.steps();
  return packing;
}

} // namespace nncc::memory
