#pragma once

#include "runtime/backends/Backend.h"

/// Times in microseconds, for one core of the machine of docs/performance.md. Decisions use only
/// their ratios.
namespace nncc {
namespace cost {

/// What a step costs whatever its size. Each worker has to be told, and waited for.
inline double step(double workers) {
  constexpr double alone = 0.15, onTwo = 1.5, eachFurther = 0.25;
  return workers > 1 ? onTwo + eachFurther * (workers - 2) : alone;
}

/// What each call costs beyond that. A GPU does in the time of one launch, with its half-empty last
/// wave of threads, what takes a core milliseconds.
inline double launch(Backend backend) { return backend == Backend::Cuda ? 4000 : 0; }

/// Reading or writing `bytes`, by a core that keeps returning to `workingSet` of them.
inline double fetch(double bytes, double workingSet) {
  constexpr double ownCache = 0.8e6, sharedCache = 6e6;
  constexpr double fromOwn = 1 / 250e3, fromShared = 1 / 70e3, fromMemory = 1 / 25e3;
  // A cache that is too small still holds its share.
  auto missed = [&](double cache) { return workingSet > cache ? 1 - cache / workingSet : 0; };
  return bytes * (fromOwn + missed(ownCache) * (fromShared - fromOwn) +
                  missed(sharedCache) * (fromMemory - fromShared));
}

/// Weights come from memory, but mostly while earlier ones are multiplied.
inline double fetchWeights(double bytes) { return bytes / 40e3; }

} // namespace cost

/// What a step may be cut for: `threads`, and then the powers of two below. It ends at two, since
/// kernels tell for themselves when a second worker is not worth waking.
std::vector<int> workerCounts(int threads);

struct Cost {
  explicit Cost(const Call &call);
  Cost() = default;

  double microsecondsOn(int workers) const;
  /// The fastest of `workerCounts(threads)`.
  int fastestWorkers(int threads) const;
  double microseconds(int threads) const {
    return std::min(microsecondsOn(1), microsecondsOn(fastestWorkers(threads)));
  }

  /// The time with all operands at hand.
  double arithmetic = 0;
  /// Of the operands, other than a weight.
  double bytes = 0;
  /// The weight's size, and the traffic that it causes on each call however small the call is.
  int64_t weightBytes = 0, weightTraffic = 0;
  /// It computes rows in multiples of this.
  int64_t granule = 1;
};

/// The bytes of an operand's distinct elements.
int64_t distinctBytes(const Layout &operand);

/// The traffic that each band causes by reading the whole of an input that is not its packed
/// weight.
int64_t trafficOfRereading(const Call &call, size_t input);

/// On the reference kernel, which uses one core and no vectors.
double predictOnReference(const Call &call);

/// On two cores, for decisions that should not depend on the number of threads.
inline double predictMicroseconds(const Call &call) { return Cost(call).microseconds(2); }

} // namespace nncc
