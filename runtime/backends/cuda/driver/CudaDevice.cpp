// The CUDA library's entry point, and how it chooses algorithms.

#include "runtime/backends/cuda/driver/Driver.h"

namespace nncc::cuda {
namespace {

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
  std::unique_ptr<LibraryCall> prepare(const ConvolutionProblem &problem,
                                       Allowance allowance) override;
  std::unique_ptr<LibraryCall> prepare(const MatmulProblem &problem, Allowance allowance) override;

  driver::Context context;
};

const driver::Context &contextOf(Device &device) {
  return static_cast<CudaDevice &>(device).context;
}

struct ConvolutionCall final : LibraryCall {
  ConvolutionCall(const ConvolutionProblem &problem, bool allowsTf32)
      : descriptors(problem, allowsTf32) {}

  bool enqueue(Device &device, const Arguments &arguments) const override {
    cudnnStatus_t status = driver::convolve(contextOf(device), descriptors, algorithm, arguments);
    // Each kind of status has a thousand codes of its own.
    if (status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000 ||
        status / 1000 == CUDNN_STATUS_BAD_PARAM / 1000)
      return false;
    check(status);
    return true;
  }

  ConvolutionDescriptors descriptors;
  driver::Algorithm algorithm{};
};

struct MatmulCall final : LibraryCall {
  MatmulCall(const MatmulProblem &problem, bool allowsTf32) : descriptors(problem, allowsTf32) {}

  bool enqueue(Device &device, const Arguments &arguments) const override {
    // The bias belongs to the descriptor, which other streams may be using.
    cublasLtMatmulDescOpaque_t operation = descriptors.operation;
    if (arguments.bias)
      check(cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                           static_cast<const void *>(&arguments.bias),
                                           sizeof arguments.bias));
    cublasStatus_t status =
        driver::multiply(contextOf(device), descriptors, &operation, chosen, arguments);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE)
      return false;
    check(status);
    return true;
  }

  MatmulDescriptors descriptors;
  cublasLtMatmulHeuristicResult_t chosen{};
};

/// Null if the library cannot describe the problem.
template <typename Call>
std::unique_ptr<Call> describe(const auto &problem, Allowance allowance) {
  try {
    return std::make_unique<Call>(problem, allowance.allowsTf32);
  } catch (const DeviceError &) {
    return nullptr;
  }
}

std::unique_ptr<LibraryCall> CudaDevice::prepare(const ConvolutionProblem &problem,
                                                 Allowance allowance) {
  if (auto call = describe<ConvolutionCall>(problem, allowance))
    for (driver::Algorithm algorithm : driver::rank(context, call->descriptors))
      if (algorithm.workspaceBytes <= static_cast<size_t>(allowance.workspaceBytes)) {
        // The fused form may want more than the plain one, for which the size was asked.
        call->algorithm = {algorithm.number, static_cast<size_t>(allowance.workspaceBytes)};
        return call;
      }
  return nullptr;
}

std::unique_ptr<LibraryCall> CudaDevice::prepare(const MatmulProblem &problem,
                                                 Allowance allowance) {
  auto call = describe<MatmulCall>(problem, allowance);
  auto limits = MatmulDescriptors::limitsFor(problem, allowance.workspaceBytes);
  auto chosen = call ? driver::choose(context, call->descriptors, &limits) : std::nullopt;
  if (!chosen)
    return nullptr;
  call->chosen = *chosen;
  return call;
}

} // namespace

extern "C" __attribute__((visibility("default"))) Device *NNCC_OPEN_DEVICE(void *stream) {
  return new CudaDevice(stream);
}

} // namespace nncc::cuda
