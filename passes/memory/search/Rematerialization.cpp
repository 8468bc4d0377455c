#include "passes/memory/search/Rematerialization.h"

#include "passes/memory/search/Moves.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

namespace nncc::memory {
namespace {

/// Simulated annealing of `cost + price * excess`, where the excess is the bytes over a target,
/// summed over the runs. The price rises while the sequence is over the target and falls while it
/// is not, which keeps the search at the edge of what fits.
class Annealer {
public:
  Annealer(const Schedule &schedule, const StepGraph &graph, std::span<const int> start,
           int64_t budget);

  /// Lowers the target in stages, until the budget is met or the peak will fall no further.
  void descend(int64_t moveCount);
  /// Lowers the cost, within the budget or else near the peak reached.
  void refine(int64_t moveCount);

  const std::vector<int> &result() const { return best.steps; }

private:
  struct Solution {
    std::vector<int> steps;
    int64_t peak, cost;
  };

  bool runRound(int64_t target, int64_t moveCount);
  void keepIfBest();
  double randomAllowance();

  static constexpr int64_t unlimited = int64_t{1} << 60;

  Random random;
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
                   int64_t budget)
    : sequence(schedule, graph, start), moves(schedule, graph, sequence, random), budget(budget),
      maxLength(8 * graph.size() + 1000),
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
  if (std::tuple(std::max(peak, budget), sequence.cost(), sequence.length()) <
      std::tuple(std::max(best.peak, budget), best.cost, std::ssize(best.steps)))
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
  constexpr int rounds = 1000;
  constexpr int patience = 40;
  temperature = typicalCost * 0.02;
  int stalls = 0;
  for (int round = 0; round < rounds && best.peak > budget && stalls < 6;) {
    int64_t startPeak = best.peak;
    double startPrice = price;
    int64_t target = std::max(budget, startPeak - 1 - (startPeak >> (4 + stalls)));
    for (int tries = 0; tries < patience && best.peak > target; ++tries, ++round) {
      runRound(target, moveCount / rounds);
      price *= 1.25;
    }
    if (best.peak <= target) {
      price /= 4;
    } else {
      ++stalls;
      price = startPrice;
      sequence.assign(best.steps);
    }
  }
}

void Annealer::refine(int64_t moveCount) {
  constexpr int rounds = 1000;
  constexpr int patience = 60;
  if (best.peak > budget)
    budget = best.peak + best.peak / 1024;
  sequence.assign(best.steps);
  temperature = typicalCost * 0.3;
  int roundsOver = 0;
  for (int round = 0; round < rounds; ++round) {
    temperature *= 0.996;
    if (runRound(budget, moveCount / rounds)) {
      price /= 1.2;
      roundsOver = 0;
    } else if (++roundsOver < patience) {
      price *= 1.2;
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

  int64_t moveCount = std::min<int64_t>(options.maxMoves, 20'000 + 500 * graph.size());
  Annealer annealer(schedule, graph, given, budget);
  annealer.descend(moveCount / 2);
  annealer.refine(moveCount / 2);
  return annealer.result();
}

} // namespace nncc::memory
