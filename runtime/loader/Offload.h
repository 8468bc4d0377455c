#pragma once

#include "runtime/backends/cuda/Device.h"
#include "runtime/loader/Executable.h"
#include "runtime/loader/Selection.h"

namespace nncc {

/// What an instance of a cuda plan has beyond any other: a stream, memory on the GPU, copies of the
/// buffers that lie on the host, and recorded graphs.
class Offload {
public:
  using Bytes = std::span<const std::byte>;

  /// What holds an entry point's inputs and outputs on the GPU, if any cannot be used where it
  /// lies.
  static int64_t stagingBytes(const Plan &plan);

  /// Times the libraries' engines for a cuda plan, on the current GPU.
  static void tune(Executable &executable);

  /// With a null stream it has one of its own, and each run ends by waiting.
  Offload(Executable &executable, void *stream);

  /// Memory of the instance's own if `given` is null.
  std::byte *borrowOrAllocate(std::byte *given, int64_t bytes, const char *role);

  /// `tensor` numbers an entry point's inputs, and then its outputs.
  void bind(size_t entry, size_t tensor, Bytes data);
  const std::byte *addressOf(size_t entry, size_t tensor) const {
    return entries[entry].onDevice[tensor];
  }

  /// `enqueue` is the steps, for which a recorded graph may stand in.
  void run(size_t entry, RunSizes &sizes, const std::function<void()> &enqueue, bool mayReplay);
  /// Keeps a graph that is still valid.
  void record(size_t entry, int64_t samples, const std::function<void()> &enqueue);
  /// Throws if a run since the last wait met a bad index.
  void wait();

  /// How kernels name a step in a fault.
  static int64_t stepNumber(size_t entry, size_t step) { return entry << 32 | step; }

  const std::unique_ptr<cuda::Device> device;

private:
  struct Bound {
    bool isRecordedFor(int64_t samples) const { return graph && recordedSamples == samples; }

    std::vector<Bytes> given;
    std::vector<const std::byte *> onDevice;
    std::function<void()> graph;
    int64_t recordedSamples = 0;
  };

  const Plan &plan;
  bool waitsAfterRuns;
  std::vector<cuda::Device::Memory> allocations;
  std::byte *staging = nullptr;
  std::vector<Bound> entries;
};

} // namespace nncc
