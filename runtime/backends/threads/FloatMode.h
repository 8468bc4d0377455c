#pragma once

#include <pmmintrin.h>

namespace nncc {

/// While it lives, this thread rounds to nearest, traps nothing and flushes denormals, which would
/// slow kernels a hundredfold.
class FloatModeScope {
public:
  FloatModeScope() { _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FloatModeScope(const FloatModeScope &) = delete;
  FloatModeScope &operator=(const FloatModeScope &) = delete;
  ~FloatModeScope() { _mm_setcsr(savedMode); }

private:
  unsigned savedMode = _mm_getcsr();
};

} // namespace nncc
