// How a kernel cuts its work. The cut follows the plan alone, so that no result depends on how many
// threads there are.

#pragma once

#include "runtime/backends/Target.h"
#include "runtime/backends/threads/Crew.h"
#include "runtime/core/Layout.h"

#include <utility>

namespace nncc {

/// Shows the kernels below it the target that they are being chosen for, or are running on.
class TargetScope {
public:
  explicit TargetScope(const Target &target) : saved(std::exchange(innermost, target)) {}
  TargetScope(const TargetScope &) = delete;
  TargetScope &operator=(const TargetScope &) = delete;
  ~TargetScope() { innermost = saved; }

  static const Target &current() { return innermost; }

private:
  static inline thread_local constinit Target innermost;
  Target saved;
};

inline Isa targetIsa() { return TargetScope::current().isa; }
inline int workerCount() { return TargetScope::current().workers; }

/// A job that touches fewer elements stays on one thread.
inline constexpr double worthWaking = 8192;

inline int usefulWorkers(int64_t elements) { return elements < worthWaking ? 1 : workerCount(); }

/// The part [first, second) of [0, count) that falls to one of several teams.
inline std::pair<int64_t, int64_t> shareOf(int64_t count, int team, int teams) {
  return {count * team / teams, count * (team + 1) / teams};
}

/// Calls `body(team)` for each of `teams` numbers, perhaps at once, for work that needs scratch of
/// its own. A single team may itself use all the workers. An exception is passed on.
template <typename Body>
void runTeams(int teams, const Body &body) {
  if (teams == 1)
    return body(0);
  auto alone = [&, target = TargetScope::current().withWorkers(1)](int team) {
    TargetScope scope(target);
    body(team);
  };
  runTasks(teams, TaskRef(alone));
}

/// Shares [0, count) among the workers, calling `body(begin, end)`. `elementsEach` is about how
/// many elements one item touches: small jobs stay on this thread.
template <typename Body>
void parallelFor(int64_t count, int64_t elementsEach, const Body &body) {
  bool isSmall = count < 2 || static_cast<double>(count) * elementsEach < worthWaking;
  const int teams = isSmall ? 1 : std::min<int64_t>(workerCount(), count);
  runTeams(teams, [&](int team) {
    auto [begin, end] = shareOf(count, team, teams);
    body(begin, end);
  });
}

} // namespace nncc
