// Prints how many float multiply-adds a second this machine's workers can do at best.

#include "runtime/backends/cpu/Dispatch.h"

#include "runtime/backends/threads/Limits.h"

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "test/bench/fma-peak.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

/// Returns how many it did.
double multiplyInRegisters() {
  constexpr int rounds = 1 << 20, chains = 12;
  volatile float unknown = 0.5f;
  Floats sums[chains], factor = splat(unknown);
  UNROLLED for (Floats &sum : sums) sum = splat(unknown);
  for (int round = 0; round < rounds; ++round)
    UNROLLED for (Floats &sum : sums) sum = hn::MulAdd(factor, factor, sum);
  UNROLLED for (Floats sum : sums) unknown = hn::GetLane(sum);
  return static_cast<double>(rounds) * chains * lanes;
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {
static double multiplyInRegisters() { DISPATCH(multiplyInRegisters); }
} // namespace nncc::cpu::conv

int main() { // NOLINT(bugprone-exception-escape): its tasks throw nothing.
  using namespace nncc;
  const Crew crew(defaultThreadCount());
  Crew::Shift shift(crew);
  TargetScope scope({.isa = hostIsa(), .workers = crew.threads});
  constexpr int attempts = 100;
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    auto start = std::chrono::steady_clock::now();
    std::atomic<double> products = 0;
    runTeams(crew.threads, [&](int) { products += cpu::conv::multiplyInRegisters(); });
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, products / time.count());
  }
  std::printf("%.4g\n", best);
}
#endif
