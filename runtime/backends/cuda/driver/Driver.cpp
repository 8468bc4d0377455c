#include "runtime/backends/cuda/driver/Driver.h"

#include "runtime/backends/cuda/driver/KernelCompiler.h"
#include "runtime/backends/cuda/driver/Launch.h"

#include <utility>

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

template <typename Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(destroy), destroy>>;

void open(Context &context) {
  int count = 0;
  if (cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count == 0)
    throw DeviceError(std::string("the plan is for cuda, but there is no usable GPU (") +
                      cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status) +
                      "); install NVIDIA's driver, or compile with --target cpu");
  check(cudaGetDevice(&context.ordinal));
  int major = 0, minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, context.ordinal));
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, context.ordinal));
  context.architecture = 10 * major + minor;
  if (!context.stream) {
    // It waits for the default stream, on which a caller who names none has prepared its buffers.
    check(cudaStreamCreate(&context.stream));
    context.ownsStream = true;
  }
  cudnnHandle_t cudnn = nullptr;
  check(cudnnCreate(&cudnn));
  context.cudnn.handle = {cudnn, cudnnDestroy};
  check(cudnnSetStream(cudnn, context.stream));
  check(cudaEventCreate(&context.started));
  check(cudaEventCreate(&context.stopped));
  check(cublasLtCreate(&context.cublas));
  check(cudaHostAlloc(&context.fault, sizeof(Fault), cudaHostAllocMapped));
}

void close(Context &context) noexcept {
  // Freeing it waits for the kernels that may still write it.
  if (context.fault)
    cudaFreeHost(context.fault);
  if (context.cublas)
    cublasLtDestroy(context.cublas);
  for (cudaEvent_t event : {context.started, context.stopped})
    if (event)
      cudaEventDestroy(event);
  // The engines that it chose may keep it for longer than the stream lasts.
  if (context.cudnn.handle)
    cudnnSetStream(context.cudnn.handle.get(), nullptr);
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

std::function<void()> record(Context &context, const std::function<void()> &enqueue) {
  // The default stream cannot be captured. While any other blocking stream is, the default one is
  // closed to all the host's threads. So the capture has a stream to itself.
  cudaStream_t apart = nullptr;
  check(cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking));
  const Owned<cudaStream_t, cudaStreamDestroy> ownedStream(apart);
  check(cudnnSetStream(context.cudnn.handle.get(), apart));
  check(cudaStreamBeginCapture(apart, cudaStreamCaptureModeThreadLocal));
  cudaStream_t usual = std::exchange(context.stream, apart);
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  context.stream = usual;
  cudaGraph_t captured = nullptr;
  cudaError_t status = cudaStreamEndCapture(apart, &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  check(cudnnSetStream(context.cudnn.handle.get(), usual));
  if (failure)
    std::rethrow_exception(failure);
  check(status);
  cudaGraphExec_t instantiated = nullptr;
  check(cudaGraphInstantiate(&instantiated, captured));
  std::shared_ptr<CUgraphExec_st> replay(instantiated, cudaGraphExecDestroy);
  check(cudaGraphUpload(instantiated, context.stream));
  return [replay, stream = context.stream] { check(cudaGraphLaunch(replay.get(), stream)); };
}

void startTimer(const Context &context) { check(cudaEventRecord(context.started, context.stream)); }

double stopTimer(const Context &context) {
  float milliseconds = 0;
  check(cudaEventRecord(context.stopped, context.stream));
  check(cudaEventSynchronize(context.stopped));
  check(cudaEventElapsedTime(&milliseconds, context.started, context.stopped));
  return milliseconds;
}

/// A handle to the kernel that keeps its code loaded.
static std::shared_ptr<void> load(const std::string &code) {
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  std::shared_ptr<void> owner(library, cudaLibraryUnload);
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryGetKernel(&kernel, library, "nnccKernel"));
  // CUDA would wait for the first launch to put the code on the GPU, and to find fault with it.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, static_cast<const void *>(kernel)));
  return {owner, kernel};
}

std::vector<CompiledKernel> compile(const Context &context, std::span<const std::string> sources) {
  std::vector<CompiledKernel> kernels;
  for (const KernelImage &image : compileKernels(sources, context.architecture)) {
    CompiledKernel &kernel = kernels.emplace_back(nullptr, image.failure);
    try {
      if (!image.code.empty())
        kernel.handle = load(image.code);
    } catch (const DeviceError &error) {
      kernel.failure = std::string("NVRTC's code cannot be loaded: ") + error.what();
    }
  }
  return kernels;
}

void launch(const Context &context, const CompiledKernel &kernel, Launch size,
            std::span<void *const> addresses) {
  void *argument = static_cast<void *>(const_cast<void **>(addresses.data()));
  check(cudaLaunchKernel(static_cast<const void *>(kernel.handle.get()), size.blocks,
                         size.threadsEach, &argument, 0, context.stream));
}

std::vector<ConvolutionGraph::Plan> rank(const ConvolutionGraph &graph, size_t most) {
  return graph.plans(most);
}

void convolve(const Context &context, const ConvolutionGraph &, const ConvolutionGraph::Plan &plan,
              const Descriptor &addresses) {
  check(cudnnBackendExecute(context.cudnn.handle.get(), plan.descriptor.handle(),
                            addresses.handle()));
}

std::vector<Algorithm> rank(const Context &context, const MatmulDescriptors &descriptors,
                            size_t most) {
  std::vector<Algorithm> algorithms(most);
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      context.cublas, &descriptors.operation, &descriptors.a, &descriptors.b, &descriptors.result,
      &descriptors.result, &descriptors.limits, most, algorithms.data(), &count);
  algorithms.resize(status == CUBLAS_STATUS_SUCCESS ? count : 0);
  std::erase_if(algorithms,
                [](const Algorithm &each) { return each.state != CUBLAS_STATUS_SUCCESS; });
  return algorithms;
}

void multiply(const Context &context, const MatmulDescriptors &descriptors,
              cublasLtMatmulDesc_t operation, const Algorithm &algorithm,
              const Arguments &arguments) {
  static constexpr float floats[] = {0, 1};
  static constexpr int32_t integers[] = {0, 1};
  auto factor = [&](int value) {
    return descriptors.isInteger ? static_cast<const void *>(&integers[value]) : &floats[value];
  };
  check(cublasLtMatmul(context.cublas, operation, factor(1), arguments.right, &descriptors.a,
                       arguments.left, &descriptors.b, factor(descriptors.addsResidual),
                       descriptors.addsResidual ? arguments.residual : arguments.result,
                       &descriptors.result, arguments.result, &descriptors.result, &algorithm.algo,
                       arguments.workspace, algorithm.workspaceSize, context.stream));
}

} // namespace nncc::cuda::driver
