// The CUDA library's entry point, and the calls that it offers.

#include "runtime/backends/cuda/driver/Driver.h"

#include <mutex>

namespace nncc::cuda {
namespace {

using Offers = std::vector<std::unique_ptr<LibraryCall>>;

class CudaDevice final : public Device {
public:
  explicit CudaDevice(void *stream) {
    context.stream = static_cast<cudaStream_t>(stream);
    try {
      driver::open(context);
    } catch (...) {
      driver::close(context);
      throw;
    }
    *(fault = context.fault) = {};
  }
  CudaDevice(const CudaDevice &) = delete;
  CudaDevice &operator=(const CudaDevice &) = delete;
  ~CudaDevice() override { driver::close(context); }

  int ordinal() const override { return context.ordinal; }
  Memory allocate(int64_t bytes) override {
    return {static_cast<std::byte *>(driver::allocate(std::max<int64_t>(bytes, 1))),
            driver::release};
  }
  bool holds(const void *address) const override { return driver::isOnDevice(address); }
  void wait() override { driver::wait(context); }
  void copy(void *to, const void *from, int64_t bytes) override {
    if (bytes > 0)
      driver::copy(context, to, from, bytes);
  }
  void launch(const Work &work, int64_t threads) override {
    driver::launch(context, work, threads);
  }
  std::function<void()> record(const std::function<void()> &enqueue) override {
    return driver::record(context, enqueue);
  }
  void launch(const CompiledKernel &kernel, Launch size,
              std::span<void *const> addresses) override {
    driver::launch(context, kernel, size, addresses);
  }
  void startTimer() override { driver::startTimer(context); }
  double stopTimer() override { return driver::stopTimer(context); }
  std::vector<CompiledKernel> compile(std::span<const std::string> sources) override {
    return sources.empty() ? std::vector<CompiledKernel>() : driver::compile(context, sources);
  }
  Offers offer(const Request &request, size_t most) override;

  driver::Context context;
};

const driver::Context &contextOf(Device &device) {
  return static_cast<CudaDevice &>(device).context;
}

class ConvolutionCall final : public LibraryCall {
public:
  ConvolutionCall(ConvolutionGraph graph, ConvolutionGraph::Plan plan)
      : graph(std::move(graph)), plan(std::move(plan)) {
    engine = this->plan.engine;
  }

  void enqueue(Device &device, const Arguments &arguments) const override {
    // Not every engine's plan may be used by two threads at once.
    std::lock_guard lock(mutex);
    driver::convolve(contextOf(device), graph, plan, graph.bind(arguments));
  }

private:
  ConvolutionGraph graph;
  ConvolutionGraph::Plan plan;
  mutable std::mutex mutex;
};

class MatmulCall final : public LibraryCall {
public:
  MatmulCall(const MatmulDescriptors &descriptors, const driver::Algorithm &algorithm)
      : descriptors(descriptors), algorithm(algorithm) {}

  void enqueue(Device &device, const Arguments &arguments) const override {
    // The bias belongs to the descriptor, which other streams may be using.
    cublasLtMatmulDescOpaque_t operation = descriptors.operation;
    if (arguments.bias)
      check(cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                           static_cast<const void *>(&arguments.bias),
                                           sizeof arguments.bias));
    driver::multiply(contextOf(device), descriptors, &operation, algorithm, arguments);
  }

private:
  MatmulDescriptors descriptors;
  driver::Algorithm algorithm;
};

Offers offerConvolutions(const driver::Context &context, const Request &request, size_t most) {
  const ConvolutionGraph graph(request, context.cudnn);
  Offers offers;
  for (ConvolutionGraph::Plan &plan : driver::rank(graph, most))
    offers.push_back(std::make_unique<ConvolutionCall>(graph, std::move(plan)));
  return offers;
}

Offers offerProducts(const driver::Context &context, const Request &request, size_t most) {
  const MatmulDescriptors descriptors(request);
  const std::vector<driver::Algorithm> algorithms = driver::rank(context, descriptors, most);
  Offers offers;
  for (const driver::Algorithm &algorithm : algorithms) {
    // cuBLASLt ranks only those that fit, and its numbers for them tell a user nothing.
    const int64_t rank = std::ssize(offers);
    offers.emplace_back(std::make_unique<MatmulCall>(descriptors, algorithm))->engine = {
        rank, rank, static_cast<int64_t>(algorithm.workspaceSize),
        static_cast<int64_t>(algorithms[0].workspaceSize)};
  }
  return offers;
}

Offers CudaDevice::offer(const Request &request, size_t most) {
  try {
    return std::holds_alternative<MatmulProblem>(request.problem)
               ? offerProducts(context, request, most)
               : offerConvolutions(context, request, most);
  } catch (const DeviceError &) {
    return {}; // The library cannot describe it.
  }
}

} // namespace

extern "C" __attribute__((visibility("default"))) Device *NNCC_OPEN_DEVICE(void *stream) {
  return new CudaDevice(stream);
}

} // namespace nncc::cuda
