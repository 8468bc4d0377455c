#pragma once

#include "runtime/backends/cuda/work/Work.h"

#include <cuda_runtime.h>

namespace nncc::cuda {

cudaError_t launchKernel(const Work &work, int64_t threads, cudaStream_t stream);

} // namespace nncc::cuda
