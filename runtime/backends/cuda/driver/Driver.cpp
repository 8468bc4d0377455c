#include "runtime/backends/cuda/driver/Driver.h"

#include "runtime/backends/cuda/driver/Launch.h"

namespace nncc::cuda::driver {

static void check(cudaError_t status) {
  if (status == cudaSuccess)
    return;
  // The runtime would report it again after the next launch.
  cudaGetLastError();
  if (status == cudaErrorMemoryAllocation)
    throw std::bad_alloc();
  throw DeviceError(std::string("CUDA failed: ") + cudaGetErrorString(status));
}
using cuda::check;

void open(Context &context) {
  int count = 0;
  if (cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count == 0)
    throw DeviceError(std::string("the plan is for cuda, but there is no usable GPU (") +
                      cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status) +
                      "); install NVIDIA's driver, or compile with --target cpu");
  check(cudaGetDevice(&context.ordinal));
  if (!context.stream) {
    // It waits for the default stream, on which a caller who names none has prepared its buffers.
    check(cudaStreamCreate(&context.stream));
    context.ownsStream = true;
  }
  check(cudnnCreate(&context.cudnn));
  check(cudnnSetStream(context.cudnn, context.stream));
  check(cublasLtCreate(&context.cublas));
  check(cudaHostAlloc(&context.fault, sizeof(Fault), cudaHostAllocMapped));
}

void close(Context &context) noexcept {
  // Freeing it waits for the kernels that may still write it.
  if (context.fault)
    cudaFreeHost(context.fault);
  if (context.cublas)
    cublasLtDestroy(context.cublas);
  if (context.cudnn)
    cudnnDestroy(context.cudnn);
  if (context.ownsStream)
    cudaStreamDestroy(context.stream);
}

void *allocate(int64_t bytes) {
  void *memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

void release(void *memory) noexcept { cudaFree(memory); }

bool isOnDevice(const void *address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address));
  return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
}

void wait(const Context &context) { check(cudaStreamSynchronize(context.stream)); }

void copy(const Context &context, void *to, const void *from, int64_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, context.stream));
}

void launch(const Context &context, const Work &work, int64_t threads) {
  check(launchKernel(work, threads, context.stream));
}

std::function<void()> record(const Context &context, const std::function<void()> &enqueue) {
  check(cudaStreamBeginCapture(context.stream, cudaStreamCaptureModeThreadLocal));
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  cudaError_t status = cudaStreamEndCapture(context.stream, &captured);
  Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  if (failure)
    std::rethrow_exception(failure);
  check(status);
  cudaGraphExec_t instantiated = nullptr;
  check(cudaGraphInstantiate(&instantiated, captured));
  std::shared_ptr<CUgraphExec_st> replay(instantiated, cudaGraphExecDestroy);
  check(cudaGraphUpload(instantiated, context.stream));
  return [replay, stream = context.stream] { check(cudaGraphLaunch(replay.get(), stream)); };
}

/// The descriptors come in the order in which both functions take them.
template <typename Performance>
static std::vector<Algorithm> rankWith(auto ask, auto measure, const Context &context,
                                       auto... described) {
  constexpr int most = 32;
  std::array<Performance, most> results;
  int count = 0;
  if (ask(context.cudnn, described..., most, &count, results.data()) != CUDNN_STATUS_SUCCESS)
    return {};
  std::vector<Algorithm> algorithms;
  // A result's own size may be for another math type than the descriptor's.
  for (int i = 0; i < count; ++i)
    if (size_t bytes = 0;
        results[i].status == CUDNN_STATUS_SUCCESS &&
        measure(context.cudnn, described..., results[i].algo, &bytes) == CUDNN_STATUS_SUCCESS)
      algorithms.push_back({results[i].algo, bytes});
  return algorithms;
}

std::vector<Algorithm> rank(const Context &context, const ConvolutionDescriptors &descriptors) {
  const auto &[result, x, y, bias, w, window, rectifier] = descriptors;
  if (result == ConvolutionProblem::Output)
    return rankWith<cudnnConvolutionFwdAlgoPerf_t>(cudnnGetConvolutionForwardAlgorithm_v7,
                                                   cudnnGetConvolutionForwardWorkspaceSize, context,
                                                   x.get(), w.get(), window.get(), y.get());
  if (result == ConvolutionProblem::Input)
    return rankWith<cudnnConvolutionBwdDataAlgoPerf_t>(
        cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnnGetConvolutionBackwardDataWorkspaceSize,
        context, w.get(), y.get(), window.get(), x.get());
  return rankWith<cudnnConvolutionBwdFilterAlgoPerf_t>(
      cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnnGetConvolutionBackwardFilterWorkspaceSize,
      context, x.get(), y.get(), window.get(), w.get());
}

cudnnStatus_t convolve(const Context &context, const ConvolutionDescriptors &descriptors,
                       Algorithm algorithm, const Arguments &arguments) {
  const auto &[result, x, y, bias, w, window, rectifier] = descriptors;
  const auto &[left, right, out, workspace, addend, shifts] = arguments;
  const float one = 1, kept = addend ? 1 : 0;
  auto forward = static_cast<cudnnConvolutionFwdAlgo_t>(algorithm.number);
  size_t bytes = algorithm.workspaceBytes;
  if (result == ConvolutionProblem::Input)
    return cudnnConvolutionBackwardData(
        context.cudnn, &one, w.get(), left, y.get(), right, window.get(),
        static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm.number), workspace, bytes, &kept,
        x.get(), out);
  if (result == ConvolutionProblem::Weight)
    return cudnnConvolutionBackwardFilter(
        context.cudnn, &one, x.get(), left, y.get(), right, window.get(),
        static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm.number), workspace, bytes, &kept,
        w.get(), out);
  if (!shifts)
    return cudnnConvolutionForward(context.cudnn, &one, x.get(), left, w.get(), right, window.get(),
                                   forward, workspace, bytes, &kept, y.get(), out);
  return cudnnConvolutionBiasActivationForward(
      context.cudnn, &one, x.get(), left, w.get(), right, window.get(), forward, workspace, bytes,
      &kept, y.get(), addend ? addend : out, bias.get(), shifts, rectifier.get(), y.get(), out);
}

std::optional<cublasLtMatmulHeuristicResult_t> choose(const Context &context,
                                                      const MatmulDescriptors &descriptors,
                                                      cublasLtMatmulPreference_t limits) {
  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      context.cublas, &descriptors.operation, &descriptors.a, &descriptors.b, &descriptors.result,
      &descriptors.result, limits, 1, &best, &count);
  return status == CUBLAS_STATUS_SUCCESS && count > 0 && best.state == CUBLAS_STATUS_SUCCESS
             ? std::optional(best)
             : std::nullopt;
}

cublasStatus_t multiply(const Context &context, const MatmulDescriptors &descriptors,
                        cublasLtMatmulDesc_t operation,
                        const cublasLtMatmulHeuristicResult_t &chosen, const Arguments &arguments) {
  static constexpr float floats[] = {0, 1};
  static constexpr int32_t integers[] = {0, 1};
  auto factor = [&](int value) {
    return descriptors.isInteger ? static_cast<const void *>(&integers[value]) : &floats[value];
  };
  return cublasLtMatmul(context.cublas, operation, factor(1), arguments.right, &descriptors.a,
                        arguments.left, &descriptors.b, factor(arguments.addend != nullptr),
                        arguments.addend ? arguments.addend : arguments.result, &descriptors.result,
                        arguments.result, &descriptors.result, &chosen.algo, arguments.workspace,
                        chosen.workspaceSize, context.stream);
}

} // namespace nncc::cuda::driver
