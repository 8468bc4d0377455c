#pragma once

#include "runtime/backends/cuda/Device.h"

namespace nncc::cuda::stand_in {

/// What a specialized kernel that was compiled for the host sees of CUDA. HostKernels.cpp declares
/// the same for it.
struct Thread {
  unsigned block, number;
  void (*synchronize)();
  /// Gives every thread's value to the one whose number differs in these bits.
  float (*exchange)(float value, int bits);
};

using Entry = void (*)(Thread *, void *const *addresses);

/// Runs one block after another. The threads of a block take turns from barrier to barrier.
void runBlocks(Entry entry, Launch size, void *const *addresses);

} // namespace nncc::cuda::stand_in
