#include "passes/memory/search/Rematerialization.h"

#include "passes/memory/search/Moves.h"
#include "passes/memory/search/Tidying.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

namespace nncc::memory {
namespace {

/// Lower is better.
auto rankOf(int64_t peak, int64_t cost, int64_t length, int64_t budget) {
  return std::tuple(std::max(peak, budget), cost, length);
}

struct Solution {
  std::vector<int> steps;
  int64_t peak, cost;

  auto rank(int64_t budget) const { return rankOf(peak, cost, std::ssize(steps), budget); }
};

/// Simulated annealing of `cost + price * excess`, where the excess is the bytes over a target,
/// summed over the runs. The price rises while the sequence is over the target and falls while it
/// is not, which keeps the search at the edge of what fits.
class Annealer {
public:
  Annealer(const Schedule &schedule, const StepGraph &graph, std::span<const int> start,
           int64_t budget, Random &random);

  /// Lowers the target in stages, until the budget is met or the peak will fall no further.
  void descend(int64_t moveCount);
  /// Lowers the cost, within the budget or else near the peak reached.
  void refine(int64_t moveCount);

  const Solution &result() const { return best; }

private:
  bool runRound(int64_t target, int64_t moveCount);
  void keepIfBest();
  double randomAllowance();

  static constexpr int64_t unlimited = int64_t{1} << 60;
  /// Each phase is divided into rounds, between which the price changes.
  static constexpr int rounds = 1000;
  static constexpr double priceFactor = 1.25;
  /// How many rounds may pass over the target before the search returns to its best sequence.
  static constexpr int patience = 55;

  Random &random;
  Sequence sequence;
  Moves moves;
  int64_t budget;
  /// The least peak can take a quadratic number of runs, or more, which nobody wants to compile.
  int maxLength;
  Solution best;
  /// The mean cost of a step that can be repeated.
  double typicalCost = 1;
  double temperature = 0;
  double price = 0;
};

} // namespace

Annealer::Annealer(const Schedule &schedule, const StepGraph &graph, std::span<const int> start,
                   int64_t budget, Random &random)
    : random(random), sequence(schedule, graph, start), moves(schedule, graph, sequence, random),
      budget(budget), maxLength(8 * graph.size() + 1000),
      best{sequence.steps(), sequence.memory().peak(), sequence.cost()} {
  int64_t cost = 1;
  int count = 1;
  for (const Step &step : schedule.steps)
    if (step.isRepeatable) {
      cost += step.cost;
      ++count;
    }
  typicalCost = static_cast<double>(cost) / count;
  price = typicalCost / best.peak / 16;
}

/// How much worse a move may be. It is about exponentially distributed, with no call to libm.
double Annealer::randomAllowance() {
  return temperature * (std::countr_zero(random.next()) + random.below(256) / 256.0);
}

void Annealer::keepIfBest() {
  int64_t peak = sequence.memory().peak();
  if (rankOf(peak, sequence.cost(), sequence.length(), budget) < best.rank(budget))
    best = {sequence.steps(), peak, sequence.cost()};
}

/// Returns whether the target was met at any time.
bool Annealer::runRound(int64_t target, int64_t moveCount) {
  int64_t excess = sequence.memory().excess(target, unlimited);
  bool hasFitted = false;
  for (int64_t move = 0; move < moveCount; ++move) {
    auto before = std::pair(sequence.cost(), sequence.length());
    if (!moves.propose(target))
      continue;
    double slack = (randomAllowance() - (sequence.cost() - before.first)) / price;
    // More work must buy something, or cheap steps would multiply.
    if (std::pair(sequence.cost(), sequence.length()) > before)
      slack = std::min(slack, -1.0);
    int64_t limit = excess + static_cast<int64_t>(std::clamp<double>(slack, -unlimited, unlimited));
    int64_t newExcess = limit < 0 ? 0 : sequence.memory().excess(target, limit);
    if (newExcess > limit || sequence.length() > maxLength) {
      sequence.rollBack();
      continue;
    }
    sequence.commit();
    excess = newExcess;
    hasFitted |= excess == 0;
    keepIfBest();
  }
  return hasFitted || excess == 0;
}

void Annealer::descend(int64_t moveCount) {
  constexpr int maxStalls = 8;
  temperature = typicalCost / 10;
  int stalls = 0;
  for (int round = 0; round < rounds && best.peak > budget && stalls < maxStalls;) {
    // After a stall, ask for less, and start at a price low enough to undo earlier choices.
    int64_t target = std::max(budget, best.peak - 1 - (best.peak >> (4 + stalls % 4)));
    double startPrice = price;
    if (stalls > 0)
      price /= 100;
    for (int tries = 0; tries < patience && best.peak > target; ++tries, ++round) {
      runRound(target, moveCount / rounds);
      price *= priceFactor;
    }
    if (best.peak <= target) {
      price = std::min(price / 4, startPrice * 2);
      stalls = 0;
    } else {
      price = startPrice;
      ++stalls;
      sequence.assign(best.steps);
    }
  }
}

void Annealer::refine(int64_t moveCount) {
  constexpr double cooling = 0.996;
  // The last few bytes can cost as much as all the rest.
  if (best.peak > budget)
    budget = best.peak + best.peak / 1024;
  sequence.assign(best.steps);
  temperature = typicalCost;
  int roundsOver = 0;
  for (int round = 0; round < rounds; ++round) {
    temperature *= cooling;
    if (runRound(budget, moveCount / rounds)) {
      price /= priceFactor;
      roundsOver = 0;
    } else if (++roundsOver < patience) {
      price *= priceFactor;
    } else {
      sequence.assign(best.steps);
    }
  }
}

std::vector<int> rematerialize(const Schedule &schedule, const RematerializationOptions &options) {
  StepGraph graph(schedule);
  std::vector<int> given(graph.size());
  std::iota(given.begin(), given.end(), 0);
  int64_t budget = std::max(options.budget, graph.leastPeak());
  if (graph.peakBytes(given) <= budget)
    return given;

  // A small graph gains more from fresh starts than from one long search.
  constexpr int64_t leastMoves = 80'000;
  int64_t moveCount = std::min(options.maxMoves, 6000 + int64_t{600} * graph.size());
  int64_t movesLeft = std::min(options.maxMoves, leastMoves);
  Random random;
  std::optional<Solution> best;
  do {
    Annealer annealer(schedule, graph, given, budget, random);
    annealer.descend(moveCount / 2);
    annealer.refine(moveCount / 2);
    if (!best || annealer.result().rank(budget) < best->rank(budget))
      best = annealer.result();
    movesLeft -= moveCount;
  } while (movesLeft > 0);

  Sequence sequence(schedule, graph, best->steps);
  tidy(schedule, graph, sequence, std::max(budget, best->peak));
  return sequence.steps();
}

} // namespace nncc::memory
