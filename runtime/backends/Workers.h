#pragma once

#include "runtime/core/Layout.h"

#include <exception>

#ifdef _OPENMP
#include <omp.h>
#else
// With only the reference backend, there is one worker.
inline int omp_get_max_threads() { return 1; }
inline int omp_get_num_threads() { return 1; }
inline int omp_get_thread_num() { return 0; }
inline int omp_get_dynamic() { return 0; }
inline int omp_in_parallel() { return 0; }
inline void omp_set_num_threads(int) {}
inline void omp_set_dynamic(int) {}
#endif

namespace nncc {

/// While it lives, kernels called from this thread use `threads` workers. Afterwards the thread's
/// OpenMP settings are as they were.
class WorkerScope {
public:
  explicit WorkerScope(int threads);
  WorkerScope(const WorkerScope &) = delete;
  WorkerScope &operator=(const WorkerScope &) = delete;
  ~WorkerScope();

private:
  int savedThreads, savedDynamic;
};

/// While it lives, this thread and its workers round to nearest, trap nothing and flush denormals,
/// which would slow kernels a hundredfold. Afterwards they all have this thread's former mode.
class FloatModeScope {
public:
  FloatModeScope();
  FloatModeScope(const FloatModeScope &) = delete;
  FloatModeScope &operator=(const FloatModeScope &) = delete;
  ~FloatModeScope();

private:
  unsigned savedMode;
};

/// A job that touches fewer elements stays on one thread.
inline constexpr double worthWaking = 8192;

inline int usefulWorkers(int64_t elements) {
  return elements < worthWaking ? 1 : omp_get_max_threads();
}

/// The part [first, second) of [0, count) that falls to one of several teams.
inline std::pair<int64_t, int64_t> shareOf(int64_t count, int team, int teams) {
  return {count * team / teams, count * (team + 1) / teams};
}

/// Shares [0, count) among the workers, calling `body(begin, end)`, which must not throw.
/// `elementsEach` is about how many elements one item touches: small jobs stay on this thread.
template <typename Body>
void parallelFor(int64_t count, int64_t elementsEach, const Body &body) {
  if (count < 2 || omp_in_parallel() || static_cast<double>(count) * elementsEach < worthWaking)
    return body(int64_t{0}, count);
#pragma omp parallel
  {
    int64_t share = ceilDiv(count, omp_get_num_threads()), begin = share * omp_get_thread_num();
    if (begin < count)
      body(begin, std::min(begin + share, count));
  }
}

/// Calls `body(team)` for each of `teams` numbers at once, for work that needs scratch of its own.
/// A single team may itself use all the workers. An exception is passed on.
template <typename Body>
void runTeams(int teams, const Body &body) {
  if (teams == 1)
    return body(0);
  std::exception_ptr failure;
#pragma omp parallel for schedule(static)
  for (int team = 0; team < teams; ++team) {
    try {
      body(team);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace nncc
