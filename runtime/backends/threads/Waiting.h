// How threads wait for each other: by spinning for a short time, and then by sleeping.

#pragma once

#include <atomic>
#include <chrono>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace nncc {

/// Tells the core that this thread is spinning.
inline void relax() {
#ifdef __aarch64__
  asm volatile("yield");
#else
  __builtin_ia32_pause();
#endif
}

/// Returns whether `isDone` came true in time. It never yields: beside a busy process that gives
/// the CPU away for a whole time slice, where a sleeper is woken ahead of that process.
template <typename Condition>
bool spinUntil(std::chrono::microseconds patience, const Condition &isDone) {
  using Clock = std::chrono::steady_clock;
  constexpr int triesBetweenClocks = 16;
  if (isDone())
    return true;
  for (const Clock::time_point end = Clock::now() + patience; Clock::now() < end;) {
    for (int attempt = 0; attempt < triesBetweenClocks; ++attempt) {
      if (isDone())
        return true;
      relax();
    }
  }
  return false;
}

/// Sleeps unless `word` has changed from `value`. It may wake for no reason.
inline void sleepWhile(const std::atomic<uint32_t> *word, uint32_t value) {
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

/// Unlike `notify_one`, this does not read `word`, which the sleeper may have destroyed by now.
inline void wake(const std::atomic<uint32_t> *word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

} // namespace nncc
