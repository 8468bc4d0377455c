#include "runtime/backends/Workers.h"

#include <pmmintrin.h>

namespace nncc {

WorkerScope::WorkerScope(int threads)
    : savedThreads(omp_get_max_threads()), savedDynamic(omp_get_dynamic()) {
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
}

WorkerScope::~WorkerScope() {
  omp_set_num_threads(savedThreads);
  omp_set_dynamic(savedDynamic);
}

static void setModeOfAllWorkers(unsigned mode) {
#pragma omp parallel
  _mm_setcsr(mode);
}

FloatModeScope::FloatModeScope() : savedMode(_mm_getcsr()) {
  setModeOfAllWorkers(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}

FloatModeScope::~FloatModeScope() { setModeOfAllWorkers(savedMode); }

} // namespace nncc
