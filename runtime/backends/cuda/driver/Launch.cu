// The only device code: one kernel for each kind of work.

#include "runtime/backends/cuda/driver/Launch.h"

namespace nncc::cuda {

constexpr int blockThreads = 256;

/// As a grid constant, the work can be indexed where it lies, with no copy for each thread.
template <typename Kernel>
__global__ void __launch_bounds__(blockThreads)
    runWork(const __grid_constant__ Kernel work, int64_t threads) {
  const int64_t all = int64_t{gridDim.x} * blockThreads;
  for (int64_t thread = int64_t{blockIdx.x} * blockThreads + threadIdx.x; thread < threads;
       thread += all)
    work(thread);
}

template <typename Kernel>
static cudaError_t launchOne(const Kernel &work, int64_t threads, cudaStream_t stream) {
  constexpr int64_t mostBlocks = 1 << 20;
  int64_t blocks = (threads + blockThreads - 1) / blockThreads;
  void *arguments[] = {const_cast<Kernel *>(&work), &threads};
  return cudaLaunchKernel(runWork<Kernel>, blocks < mostBlocks ? blocks : mostBlocks, blockThreads,
                          arguments, 0, stream);
}

cudaError_t launchKernel(const Work &work, int64_t threads, cudaStream_t stream) {
  return std::visit([&](const auto &kernel) { return launchOne(kernel, threads, stream); }, work);
}

} // namespace nncc::cuda
