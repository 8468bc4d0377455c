#pragma once

#include "runtime/backends/Backend.h"

/// Times in microseconds, for one core of the machine of docs/performance.md or for an H100, whose
/// figures come from its data sheet. Decisions use only their ratios.
namespace nncc {
namespace cost {

/// What a step costs whatever its size. Each worker has to be told, and waited for.
inline double step(double workers) {
  constexpr double alone = 0.15, onTwo = 1.5, eachFurther = 0.25;
  return workers > 1 ? onTwo + eachFurther * (workers - 2) : alone;
}

/// The sizes of a worker's caches, and the time for a byte from each level.
struct Machine {
  /// Reading or writing `bytes`, by a worker that keeps returning to `workingSet` of them.
  double fetch(double bytes, double workingSet) const {
    // A cache that is too small still holds its share.
    auto missed = [&](double cache) { return workingSet > cache ? 1 - cache / workingSet : 0; };
    return bytes * (fromOwn + missed(ownCache) * (fromShared - fromOwn) +
                    missed(sharedCache) * (fromMemory - fromShared));
  }
  /// Weights come from memory, but mostly while earlier ones are multiplied.
  double fetchWeights(double bytes) const { return bytes / weightBytesEach; }

  double ownCache, sharedCache;
  double fromOwn, fromShared, fromMemory;
  double weightBytesEach;
  /// Starting one kernel, and letting it drain.
  double launch;
};

inline constexpr Machine core = {.ownCache = 0.8e6,
                                 .sharedCache = 6e6,
                                 .fromOwn = 1 / 250e3,
                                 .fromShared = 1 / 70e3,
                                 .fromMemory = 1 / 25e3,
                                 .weightBytesEach = 40e3,
                                 .launch = 0};

/// It counts as one worker. Each of its processors has half the L2 cache near it.
inline constexpr Machine gpu = {.ownCache = 25e6,
                                .sharedCache = 25e6,
                                .fromOwn = 1 / 5e6,
                                .fromShared = 1 / 5e6,
                                .fromMemory = 1 / 2.7e6,
                                .weightBytesEach = 2.7e6,
                                .launch = 3};

} // namespace cost

/// What a step may be cut for: `threads`, and then the powers of two below. It ends at two, since
/// kernels tell for themselves when a second worker is not worth waking.
std::vector<int> workerCounts(int threads);

struct Cost {
  Cost(const Call &call, const Target &target);
  Cost() = default;

  double microsecondsOn(int workers) const;
  /// The fastest of `workerCounts(threads)`.
  int fastestWorkers(int threads) const;
  double microseconds(int threads) const {
    return std::min(microsecondsOn(1), microsecondsOn(fastestWorkers(threads)));
  }

  const cost::Machine *machine = &cost::core;
  /// What each call costs a GPU, however small it is.
  double overhead = 0;
  /// The time with all operands at hand.
  double arithmetic = 0;
  /// Of the operands, other than a weight.
  double bytes = 0;
  /// The weight's size, and the traffic that it causes on each call however small the call is.
  int64_t weightBytes = 0, weightTraffic = 0;
  /// It computes rows in multiples of this.
  int64_t granule = 1;
};

/// The traffic that each band causes by reading the whole of an input that is not its packed
/// weight.
int64_t trafficOfRereading(const Call &call, size_t input);

/// On the reference kernel, which uses one core and no vectors.
double predictOnReference(const Call &call);

/// On two cores or one GPU, for decisions that should not depend on the number of threads.
inline double predictMicroseconds(const Call &call, const Target &target) {
  return Cost(call, target).microseconds(2);
}

} // namespace nncc
