#include "runtime/backends/cuda/Device.h"

#include "runtime/backends/Plugin.h"

#include <dlfcn.h>

#define NAME_OF(symbol) #symbol
#define EXPANDED_NAME_OF(symbol) NAME_OF(symbol)

namespace nncc::cuda {

std::unique_ptr<Device> Device::open(void *stream) {
  void *entry =
      loadPlugin("libnncc_cuda.so", "NNCC_CUDA_LIBRARY", EXPANDED_NAME_OF(NNCC_OPEN_DEVICE));
  if (!entry)
    throw DeviceError(text("the plan is for cuda, but nncc's CUDA library cannot be loaded ({}); "
                           "use the full runtime, build "
                           "nncc where nvcc and cuDNN are, or compile with --target cpu",
                           dlerror()));
  return std::unique_ptr<Device>(reinterpret_cast<Device *(*)(void *)>(entry)(stream));
}

} // namespace nncc::cuda
