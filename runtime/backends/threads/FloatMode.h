#pragma once

#include <cstdint>

#ifndef __aarch64__
#include <pmmintrin.h>
#endif

namespace nncc {

/// While it lives, this thread rounds to nearest, traps nothing and flushes denormals, which would
/// slow kernels a hundredfold.
class FloatModeScope {
public:
  FloatModeScope() { set(ours); }
  FloatModeScope(const FloatModeScope &) = delete;
  FloatModeScope &operator=(const FloatModeScope &) = delete;
  ~FloatModeScope() { set(saved); }

private:
#ifdef __aarch64__
  struct Mode {
    uint64_t control, status;
  };
  static constexpr uint64_t flushToZero = 1 << 24;
  static constexpr Mode ours{flushToZero, 0};

  static Mode get() {
    Mode mode;
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(mode.control), "=r"(mode.status));
    return mode;
  }
  static void set(Mode mode) {
    asm volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(mode.control), "r"(mode.status) : "memory");
  }
#else
  using Mode = unsigned;
  static constexpr Mode ours = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;

  static Mode get() { return _mm_getcsr(); }
  static void set(Mode mode) { _mm_setcsr(mode); }
#endif

  Mode saved = get();
};

} // namespace nncc
