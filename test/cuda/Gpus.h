#pragma once

#include "runtime/backends/cuda/driver/Driver.h"

namespace nncc::cuda::stand_in {

/// Has NVRTC and cuDNN plan for the GPU that `NNCC_STAND_IN_GPU` names: 75, 80, 90, which is the
/// default, or 120.
void describeGpu(driver::Context &context);

} // namespace nncc::cuda::stand_in
