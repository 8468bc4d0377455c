#pragma once

#include "runtime/backends/cuda/driver/Driver.h"

#include <chrono>
#include <functional>

namespace nncc::cuda::stand_in {

/// Tests set `NNCC_STAND_IN` to some of these words:
///
///   unfused    The libraries have no engine with an epilogue.
///   greedy     They have none at all.
///   nvrtc      Kernels also go through NVRTC, and fail if it does.
///   optimized  They compile slowly for the host, and run fast.
///   idle       Nothing is run, which is enough to see what a plan would launch.
///
/// Each kernel's source is saved in the folder that `NNCC_STAND_IN_SOURCES` names, if it is set.
bool isTold(std::string_view word);

/// Nothing runs until someone waits, so a missing wait shows as a wrong result.
struct Stream {
  static Stream &of(const driver::Context &context) {
    return *reinterpret_cast<Stream *>(context.cublas);
  }

  void enqueue(std::function<void()> action) {
    if (!isTold("idle"))
      queue.push_back(std::move(action));
  }

  static inline thread_local bool isRecording = false;
  std::vector<std::function<void()>> queue;
  /// A library's first choice is made to seem slow, so that timing has something to find.
  double pretendedMilliseconds = 0;
  std::chrono::steady_clock::time_point started;
};

} // namespace nncc::cuda::stand_in
