#pragma once

#include "runtime/backends/cuda/Device.h"
#include "runtime/backends/cuda/driver/Descriptors.h"

/// Every call that needs a GPU, and no logic. The tests link a stand-in that runs on the host.
/// Failures throw, unless a status is returned.
namespace nncc::cuda::driver {

/// A stream, and the libraries' handles that are bound to it.
struct Context {
  int ordinal = 0;
  cudaStream_t stream = nullptr;
  bool ownsStream = false;
  cudnnHandle_t cudnn = nullptr;
  cublasLtHandle_t cublas = nullptr;
  /// Host memory that the device can write.
  Fault *fault = nullptr;
};

/// Fills in what is null, and leaves `context` fit for `close` if it throws.
void open(Context &context);
void close(Context &context) noexcept;

void *allocate(int64_t bytes);
void release(void *memory) noexcept;
bool isOnDevice(const void *address);

void wait(const Context &context);
void copy(const Context &context, void *to, const void *from, int64_t bytes);
void launch(const Context &context, const Work &work, int64_t threads);
std::function<void()> record(const Context &context, const std::function<void()> &enqueue);

struct Algorithm {
  int number;
  size_t workspaceBytes;
};
/// Those that can run the convolution, from the one that cuDNN expects to be fastest.
std::vector<Algorithm> rank(const Context &context, const ConvolutionDescriptors &descriptors);
cudnnStatus_t convolve(const Context &context, const ConvolutionDescriptors &descriptors,
                       Algorithm algorithm, const Arguments &arguments);

std::optional<cublasLtMatmulHeuristicResult_t> choose(const Context &context,
                                                      const MatmulDescriptors &descriptors,
                                                      cublasLtMatmulPreference_t limits);
/// `operation` is the descriptors' own, or a copy that has the bias.
cublasStatus_t multiply(const Context &context, const MatmulDescriptors &descriptors,
                        cublasLtMatmulDesc_t operation,
                        const cublasLtMatmulHeuristicResult_t &chosen, const Arguments &arguments);

} // namespace nncc::cuda::driver
