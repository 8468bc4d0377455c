#pragma once

#include "runtime/backends/cuda/driver/Graph.h"
#include "runtime/backends/cuda/driver/Products.h"

/// Every call that needs a GPU, and no logic. The tests link a stand-in that runs on the host.
/// Failures throw.
namespace nncc::cuda::driver {

/// A stream, and what goes with it.
struct Context {
  int ordinal = 0;
  /// 90 for sm_90.
  int architecture = 0;
  cudaStream_t stream = nullptr;
  bool ownsStream = false;
  CudnnTarget cudnn;
  cublasLtHandle_t cublas = nullptr;
  cudaEvent_t started = nullptr, stopped = nullptr;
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
/// Meanwhile `context` has another stream.
std::function<void()> record(Context &context, const std::function<void()> &enqueue);

void startTimer(const Context &context);
double stopTimer(const Context &context);

std::vector<CompiledKernel> compile(const Context &context, std::span<const std::string> sources);
void launch(const Context &context, const CompiledKernel &kernel, Launch size,
            std::span<void *const> addresses);

/// See `ConvolutionGraph::plans`.
std::vector<ConvolutionGraph::Plan> rank(const ConvolutionGraph &graph, size_t most);
/// `addresses` is what the graph binds.
void convolve(const Context &context, const ConvolutionGraph &graph,
              const ConvolutionGraph::Plan &plan, const Descriptor &addresses);

using Algorithm = cublasLtMatmulHeuristicResult_t;
/// The first few within the descriptors' limits, from the one that is expected to be fastest.
std::vector<Algorithm> rank(const Context &context, const MatmulDescriptors &descriptors,
                            size_t most);
/// `operation` is a copy of the descriptors' own, which has the bias.
void multiply(const Context &context, const MatmulDescriptors &descriptors,
              cublasLtMatmulDesc_t operation, const Algorithm &algorithm,
              const Arguments &arguments);

} // namespace nncc::cuda::driver
