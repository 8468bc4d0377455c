#include "passes/tile/bands/Grouping.h"

#include <bit>
#include <numeric>
#include <unordered_map>

namespace nncc::bands {
namespace {

constexpr size_t longestGroup = 96;
constexpr int64_t bandHeights[] = {1, 2, 4, 8, 16, 32, 64, 128, 256};
/// Only a signal, whose rows are single samples, gains from taller bands.
constexpr int64_t tallestForImages = 32, shortestSignal = 8192;

/// A way to run the nodes from `first` to a given one. With no `rows`, it is one whole call.
struct Candidate {
  size_t first;
  int64_t rows, lanes;
  int workers;
  int64_t bytes;
  double time;
};

/// A group that grows at its front, and what each way to run it would cost. It predicts in sums
/// what `Schedule` finds by playing the turns.
class GrowingGroup {
public:
  GrowingGroup(std::span<const Node> nodes, size_t end)
      : nodes(nodes), first(end), end(end), machine(*nodes[end - 1].cost.machine) {}

  /// Adds the node before the first, unless the group would then be invalid.
  bool grow() {
    if (first == 0 || end - first == longestGroup || nodes[first - 1].rows == 0)
      return false;
    const Node &node = nodes[--first];
    Demand demand = demands[first];
    bool isRead = demand.pace > 0, isExported = node.lastReader >= end || !isRead;
    if (!isRead && nodes[end - 1].scale % node.scale == 0)
      demand.pace = unit * (nodes[end - 1].scale / node.scale);
    if (!demand.isValid || demand.pace == 0)
      return false;
    leastPace = std::gcd(leastPace, demand.pace);
    if (isExported) {
      demand.include({demand.pace, 0, 0, 0});
      exportedBytes += node.arenaBytes;
      outerBytes += node.bytes;
    }
    if (isRead)
      addBuffer(node, demand, isExported);
    addWork(node, demand);
    askProducers(node, demand);
    return true;
  }

  /// `liveBytes` are those of all that is live when the group starts.
  Candidate estimate(int64_t rows, int64_t lanes, int allWorkers, int64_t liveBytes) const {
    size_t height = std::ranges::find(bandHeights, rows) - std::begin(bandHeights);
    const int64_t sharers = allWorkers / lanes;
    // Two workers that share a band each take half its rows, but more also split its filters.
    int64_t buffers = rows * (lastingRowBytes + passingRowBytes) / unit + keptBytes,
            laneBytes = buffers + bandScratch[height] * (sharers > 2 ? sharers : 1);
    double workers = sharers, turns = ceilDiv(ceilDiv(lastRows(), lanes), rows),
           share = static_cast<double>(ceilDiv(lastRows(), lanes)) / lastRows(),
           workingSet = laneBytes / workers + weightBytes;
    double eachTurn = calls * cost::step(workers) + overhead +
                      machine.fetch(refetchedBytes + 2 * keptBytes, workingSet) / workers;
    double own = share * (arithmetic[height] + machine.fetch(innerBytes, workingSet) +
                          machine.fetch(outerBytes, outerBytes / allWorkers)) +
                 (lanes > 1 ? haloArithmetic : 0);
    double time = cost::step(std::max<int64_t>(lanes, 2)) +
                  (own + machine.fetchWeights(weightBytes)) / workers + turns * eachTurn;
    return {first, rows, lanes, allWorkers, liveBytes + exportedBytes + lanes * laneBytes, time};
  }

  int64_t lastRows() const { return nodes[end - 1].rows; }
  /// Bands must also take whole rows of every node.
  bool suits(int64_t rows) const {
    return (rows <= tallestForImages || lastRows() >= shortestSignal) &&
           rows * leastPace % unit == 0;
  }

  std::span<const Node> nodes;
  size_t first;

private:
  /// The pace of one row for each of the last node's. What that enlarges has a lower one.
  static constexpr int64_t unit = bandHeights[std::size(bandHeights) - 1];

  /// What a result's readers ask of it. With bands of one row, they need its rows up to
  /// `pace * t + lead` by the start of turn t, and from `pace * t + low` on afterwards. A lane
  /// starts at `start`.
  struct Demand {
    void include(const Demand &other) {
      bool isFirst = pace == 0;
      isValid &= other.isValid && (isFirst || pace == other.pace);
      pace = other.pace;
      lead = isFirst ? other.lead : std::max(lead, other.lead);
      low = isFirst ? other.low : std::min(low, other.low);
      start = isFirst ? other.start : std::min(start, other.start);
      lastReader = std::max(lastReader, other.lastReader);
    }

    int64_t pace = 0, lead = 0, low = 0, start = 0;
    size_t lastReader = 0;
    bool isValid = true;
  };

  void addBuffer(const Node &node, const Demand &demand, bool isExported) {
    int64_t rowBytes = node.bytes / node.rows, kept = demand.lead - demand.low;
    // It was counted as read from outside.
    int64_t read = readBytes[first];
    outerBytes -= read;
    innerBytes += read + node.bytes * (isExported ? 2 : 1);
    const int copies = isExported + (kept > 0);
    calls += copies;
    overhead += copies * machine.launch;
    if (kept > 0) {
      keptBytes += kept * rowBytes;
      lastingRowBytes += demand.pace * rowBytes;
      return;
    }
    for (size_t at = first; at <= demand.lastReader; ++at)
      passingRowBytes = std::max(passingRowBytes, passing[end - 1 - at] += demand.pace * rowBytes);
  }

  void addWork(const Node &node, const Demand &demand) {
    ++calls;
    overhead += node.cost.overhead;
    weightBytes += node.cost.weightBytes;
    refetchedBytes += node.cost.weightTraffic + node.rereadBytes;
    outerBytes += node.givenBytes;
    haloArithmetic += node.cost.arithmetic * (demand.lead - demand.start) / node.rows;
    for (size_t height = 0; height < std::size(bandHeights); ++height) {
      int64_t rows = ceilDiv(bandHeights[height] * demand.pace, unit), granule = node.cost.granule;
      arithmetic[height] += node.cost.arithmetic * (ceilDiv(rows, granule) * granule) / rows;
      bandScratch[height] = std::max(
          bandScratch[height], std::min(node.bandScratchBytes * ceilDiv(rows, Node::sampledRows),
                                        node.staffings[0].scratchBytes));
    }
  }

  void askProducers(const Node &node, const Demand &own) {
    for (const Node::Input &input : node.inputs) {
      Reach reach = input.reach.value_or(Reach());
      Range next = reach.sourcesOf({own.lead, own.lead});
      demands[input.producer].include(
          {own.pace * reach.stride / reach.repeats, next.end, next.begin,
           reach.sourcesOf({own.start, 0}).begin, first,
           input.reach && own.pace * reach.stride % reach.repeats == 0});
      readBytes[input.producer] += nodes[input.producer].bytes;
      outerBytes += nodes[input.producer].bytes;
    }
  }

  size_t end;
  const cost::Machine &machine;
  std::unordered_map<size_t, Demand> demands;
  std::unordered_map<size_t, int64_t> readBytes;

  /// The buffers' bytes for each row of a band: of those that keep rows from turn to turn, and the
  /// most of the others that are in use at once.
  int64_t lastingRowBytes = 0, passingRowBytes = 0;
  std::array<int64_t, longestGroup> passing{};
  int64_t leastPace = unit, keptBytes = 0, exportedBytes = 0, weightBytes = 0, calls = 0;
  /// Traffic to the buffers, to whole tensors, and in each turn to what is read whole.
  double innerBytes = 0, outerBytes = 0, refetchedBytes = 0;
  double haloArithmetic = 0, overhead = 0;
  std::array<double, std::size(bandHeights)> arithmetic{};
  std::array<int64_t, std::size(bandHeights)> bandScratch{};
};

/// The bytes that are live before each node.
Shape liveBefore(std::span<const Node> nodes) {
  Shape live(nodes.size() + 2);
  for (size_t i = 0; i < nodes.size(); ++i) {
    live[i + 1] += nodes[i].arenaBytes;
    live[std::max(nodes[i].lastReader, i) + 1] -= nodes[i].arenaBytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return live;
}

Candidate wholeCall(std::span<const Node> nodes, size_t index, Node::Staffing staffing,
                    int64_t liveBytes) {
  const Node &node = nodes[index];
  bool isInPlace = std::ranges::any_of(node.inputs, [&](const Node::Input &input) {
    return input.isOverwritable && nodes[input.producer].lastReader == index;
  });
  return {index,
          0,
          0,
          staffing.workers,
          liveBytes + (isInPlace ? 0 : node.arenaBytes) + staffing.scratchBytes,
          node.cost.microseconds(staffing.workers)};
}

class Search {
public:
  Search(std::span<const Node> nodes, const Goal &goal) : endingAt(nodes.size()) {
    Shape live = liveBefore(nodes);
    for (size_t last = 0; last < nodes.size(); ++last) {
      for (Node::Staffing staffing : nodes[last].staffings)
        endingAt[last].push_back(wholeCall(nodes, last, staffing, live[last]));
      Candidate plain{};
      for (GrowingGroup group(nodes, last + 1); group.grow();) {
        plain.bytes = std::max(plain.bytes, endingAt[group.first][0].bytes);
        plain.time += endingAt[group.first][0].time;
        addBest(group, live[group.first], goal.threads, plain, endingAt[last]);
      }
    }
  }

  /// The least that any cut must have live at once.
  int64_t leastBytes() const {
    Shape least = {0};
    for (const auto &candidates : endingAt) {
      int64_t best = std::numeric_limits<int64_t>::max();
      for (const Candidate &candidate : candidates)
        best = std::min(best, std::max(least[candidate.first], candidate.bytes));
      least.push_back(best);
    }
    return least.back();
  }

  /// `limit` must be at least `leastBytes`.
  Cut fastestWithin(int64_t limit) const {
    std::vector<double> times(endingAt.size() + 1, INFINITY);
    std::vector<const Candidate *> chosen(times.size());
    times[0] = 0;
    for (size_t end = 1; end < times.size(); ++end)
      for (const Candidate &candidate : endingAt[end - 1])
        if (double time = times[candidate.first] + candidate.time;
            candidate.bytes <= limit && time < times[end])
          std::tie(times[end], chosen[end]) = std::pair(time, &candidate);
    Cut cut{times.back(), 0, {}};
    for (int64_t end = std::ssize(endingAt); end > 0; end = chosen[end]->first) {
      const Candidate &last = *chosen[end];
      cut.bytes = std::max(cut.bytes, last.bytes);
      cut.groups.push_back({{static_cast<int64_t>(last.first), end},
                            last.rows,
                            last.lanes,
                            last.workers,
                            static_cast<float>(last.time)});
    }
    return cut;
  }

private:
  /// Adds the ways to run a group that neither another way nor whole calls beat on both counts.
  static void addBest(const GrowingGroup &group, int64_t liveBytes, int threads,
                      const Candidate &plain, std::vector<Candidate> &list) {
    // A longer plan must gain more than a few kilobytes, or than the model's own error.
    constexpr int64_t leastSaving = 16 << 10;
    constexpr double leastSpeedup = 1.03;
    std::vector<Candidate> ways;
    for (int workers : workerCounts(threads))
      for (int64_t lanes : {1, workers})
        for (int64_t rows : bandHeights)
          if (rows * lanes <= group.lastRows() && group.suits(rows))
            ways.push_back(group.estimate(rows, lanes, workers, liveBytes));
    std::ranges::stable_sort(ways, {}, &Candidate::bytes);
    double fastest = INFINITY;
    for (const Candidate &way : ways)
      if (way.time < fastest &&
          (way.bytes + leastSaving < plain.bytes || way.time * leastSpeedup < plain.time)) {
        list.push_back(way);
        fastest = way.time;
      }
  }

  /// For each node, the candidates that end with it. The first is the node alone, and whole.
  std::vector<std::vector<Candidate>> endingAt;
};

/// Beyond any cache, an arena also costs page faults and the neighbours' bandwidth, so each halving
/// of it is worth half the slack again.
Cut shrinkIfHuge(const Search &search, Cut best, double slack) {
  constexpr int64_t huge = 32 << 20;
  const int64_t least = search.leastBytes();
  for (int64_t limit = best.bytes / 2; limit >= least && 2 * limit > huge; limit /= 2) {
    Cut smaller = search.fastestWithin(limit);
    int halvings = std::bit_width<uint64_t>(best.bytes / std::max(smaller.bytes, huge / 2)) - 1;
    if (smaller.time <= best.time * (1 + slack / 2 * halvings))
      best = std::move(smaller);
  }
  return best;
}

} // namespace

Cut chooseGroups(std::span<const Node> nodes, const Goal &goal) {
  Search search(nodes, goal);
  // The last few bytes cost by far the most time.
  int64_t least = search.leastBytes(), limit = goal.limit.value_or(maxElements);
  Cut best = search.fastestWithin(limit < least ? least + least / 16 : limit);
  if (goal.slack > 0)
    best = shrinkIfHuge(search, std::move(best), goal.slack);
  const double longest = best.time * (1 + goal.slack);
  // No one would trade any time for less than this, unless they ask.
  constexpr int64_t negligible = 256 << 10;
  for (int64_t tooFew = std::max(least - 1, negligible);
       goal.slack > 0 && best.bytes - tooFew > best.bytes / 64 + 1;) {
    int64_t middle = std::midpoint(tooFew, best.bytes);
    if (Cut smaller = search.fastestWithin(middle); smaller.time <= longest)
      best = std::move(smaller);
    else
      tooFew = middle;
  }
  return best;
}

} // namespace nncc::bands
