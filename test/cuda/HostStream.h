#pragma once

#include "runtime/backends/cuda/driver/Driver.h"

#include <functional>

namespace nncc::cuda::stand_in {

/// Nothing runs until someone waits, so a missing wait shows as a wrong result.
struct Stream {
  static Stream &of(const driver::Context &context) {
    return *reinterpret_cast<Stream *>(context.cudnn);
  }

  static inline thread_local bool isRecording = false;
  std::vector<std::function<void()>> queue;
};

} // namespace nncc::cuda::stand_in
