#include "passes/memory/search/OrderBeam.h"

#include "passes/memory/search/Random.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace nncc::memory {
namespace {

/// Moves weighed in one search, shared equally between its levels.
constexpr int64_t maxMoves = 1'000'000;
/// Of the steps ready in one state, only the earliest are tried.
constexpr size_t maxChoices = 96;

enum class Goal { LowPeak, GivenOrder };

/// A way to reach a set of steps: a state of the level before, and one more step.
struct Move {
  /// The peak so far, or the number of ready steps passed over so far.
  int64_t cost;
  int64_t live;
  /// Identifies the set. A collision can lose a good order, but cannot make a wrong one.
  uint64_t key;
  int parent, step;

  bool operator<(const Move &other) const {
    return std::tie(cost, live, parent, step) <
           std::tie(other.cost, other.live, other.parent, other.step);
  }
};

struct State {
  Move origin;
  std::vector<bool> done;
  /// Ascending.
  std::vector<int> ready;
};

class Beam {
public:
  /// `bytes` is the peak that is good enough for `LowPeak`, and the limit for `GivenOrder`.
  Beam(const StepGraph &graph, Goal goal, int64_t bytes) : graph(graph), goal(goal), bytes(bytes) {
    Random random;
    State start{.origin = {}, .done = std::vector<bool>(graph.size()), .ready = {}};
    start.origin.cost = goal == Goal::LowPeak ? bytes : 0;
    for (int step = 0; step < graph.size(); ++step) {
      keys.push_back(random.next());
      if (graph[step].producers.empty())
        start.ready.push_back(step);
    }
    states.push_back(std::move(start));
  }

  std::vector<int> run(std::span<const int> guide) {
    for (int guideStep : guide) {
      moves.clear();
      for (int state = 0; state < std::ssize(states); ++state)
        expand(state);
      const std::vector<int> &ready = states[guideState].ready;
      addMove(guideState, std::ranges::lower_bound(ready, guideStep) - ready.begin());
      mergeMoves();
      advance(states[guideState].origin.key ^ keys[guideStep]);
    }

    std::vector<int> order(graph.size());
    for (int level = graph.size() - 1, state = 0; level >= 0; --level)
      std::tie(state, order[level]) = history[level][state];
    return order;
  }

private:
  /// Adds the move that runs one of the ready steps, and says whether it costs nothing.
  bool addMove(int parent, size_t choice) {
    const State &state = states[parent];
    int step = state.ready[choice];
    auto [during, after] = graph.effect(step, state.done);
    Move move = state.origin;
    if (goal == Goal::LowPeak)
      move.cost = std::max(move.cost, move.live + during);
    else if (move.live + during <= bytes)
      move.cost += static_cast<int64_t>(choice);
    else
      return false;
    moves.push_back({move.cost, move.live + after, move.key ^ keys[step], parent, step});
    return move.cost == state.origin.cost && after <= 0;
  }

  void expand(int parent) {
    auto first = std::ssize(moves);
    size_t choices = std::min(states[parent].ready.size(), maxChoices);
    for (size_t choice = 0; choice < choices; ++choice) {
      // A step that raises neither the cost nor the bytes live is never better left for later.
      if (addMove(parent, choice)) {
        moves.erase(moves.begin() + first, moves.end() - 1);
        return;
      }
    }
  }

  /// Keeps the best move to each set.
  void mergeMoves() {
    std::vector<int> table(std::bit_ceil(2 * moves.size()), -1);
    size_t mask = table.size() - 1;
    int kept = 0;
    for (Move move : moves) {
      size_t slot = move.key & mask;
      while (table[slot] >= 0 && moves[table[slot]].key != move.key)
        slot = (slot + 1) & mask;
      if (table[slot] < 0)
        moves[table[slot] = kept++] = move;
      else
        moves[table[slot]] = std::min(moves[table[slot]], move);
    }
    moves.resize(kept);
  }

  State follow(const Move &move) const {
    State state = states[move.parent];
    state.origin = move;
    state.done[move.step] = true;
    state.ready.erase(std::ranges::lower_bound(state.ready, move.step));
    for (int consumer : graph[move.step].consumers) {
      const std::vector<int> &producers = graph[consumer].producers;
      if (std::all_of(producers.rbegin(), producers.rend(), [&](int p) { return state.done[p]; }))
        state.ready.insert(std::ranges::lower_bound(state.ready, consumer), consumer);
    }
    return state;
  }

  /// Makes the next level from the best moves, and the one that follows the guide.
  void advance(uint64_t guideKey) {
    std::sort(moves.begin(), moves.end());
    std::vector<State> next;
    history.emplace_back();
    int64_t allowance = std::max<int64_t>(maxMoves / graph.size(), 1);
    for (const Move &move : moves) {
      if (move.key == guideKey)
        guideState = static_cast<int>(next.size());
      else if (allowance <= 0)
        continue;
      next.push_back(follow(move));
      history.back().emplace_back(move.parent, move.step);
      allowance -= static_cast<int64_t>(std::min(next.back().ready.size(), maxChoices));
    }
    states = std::move(next);
  }

  const StepGraph &graph;
  Goal goal;
  int64_t bytes;
  std::vector<uint64_t> keys;
  std::vector<State> states;
  int guideState = 0;
  std::vector<Move> moves;
  /// The parent and the last step of every state of every level.
  std::vector<std::vector<std::pair<int, int>>> history;
};

} // namespace

std::vector<int> lowerPeak(const StepGraph &graph, std::span<const int> guide, int64_t goodEnough) {
  return Beam(graph, Goal::LowPeak, goodEnough).run(guide);
}

std::vector<int> restoreGivenOrder(const StepGraph &graph, std::span<const int> guide) {
  return Beam(graph, Goal::GivenOrder, graph.peakBytes(guide)).run(guide);
}

} // namespace nncc::memory
