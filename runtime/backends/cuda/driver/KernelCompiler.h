#pragma once

#include <span>
#include <string>
#include <vector>

namespace nncc::cuda {

/// A file that a specialized kernel may include. They are built into this library.
struct DeviceHeader {
  const char *name, *text;
};
std::span<const DeviceHeader> deviceHeaders();

struct KernelImage {
  /// A cubin, or PTX for a GPU that is newer than NVRTC. Empty after a failure.
  std::string code;
  std::string failure;
};

/// Compiles with NVRTC, on several threads, whatever the cache on disk lacks. It needs no GPU.
/// `architecture` is 90 for sm_90.
std::vector<KernelImage> compileKernels(std::span<const std::string> sources, int architecture);

} // namespace nncc::cuda
