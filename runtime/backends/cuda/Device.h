#pragma once

#include "runtime/backends/cuda/work/Work.h"

#include <functional>
#include <memory>

namespace nncc::cuda {

/// One of cuDNN's three convolutions, on dense channels-last tensors and a filters x taps x
/// channels weight. The names are the forward one's, whichever tensor is being computed.
struct ConvolutionProblem {
  enum Result : uint8_t { Output, Input, Weight };

  Result result;
  /// Its padding is the same on both sides.
  Geometry window;
  int64_t batch, channels, filters, groups;
};

/// Row-major float or int8 products: result = left * right, for each of `batch`.
struct MatmulProblem {
  struct Matrix {
    int64_t leadingStep, batchStep = 0;
    bool isTransposed = false;
  };

  int64_t batch, rows, columns, depth;
  Matrix left, right, result;
  /// Of int8 operands. The result is then int32, the right one is transposed, and the left is not.
  bool isInteger = false;
  /// For each column, and then after it.
  bool addsBias = false, rectifies = false;
};

/// What a library call may use.
struct Allowance {
  int64_t workspaceBytes;
  bool allowsTf32;
};

/// Device addresses, each a multiple of `LibraryCall::alignment` but for the workspace's.
struct Arguments {
  /// A convolution's first two, in the order input, weight, output without the one it computes.
  const void *left, *right;
  void *result, *workspace;
  /// Added to the result unless null. A convolution's must be the result, unless it has a `bias`.
  const void *addend = nullptr;
  /// With it, a forward convolution adds it and rectifies.
  const void *bias = nullptr;
};

class Device;

/// A problem with its descriptors built and its algorithm chosen. Streams may share one.
class LibraryCall {
public:
  static constexpr int64_t alignment = 16, workspaceAlignment = 256;

  virtual ~LibraryCall() = default;
  /// Returns false, having done nothing, if the library turns these arguments down.
  virtual bool enqueue(Device &device, const Arguments &arguments) const = 0;
};

/// A fault of the driver or the libraries, as opposed to one of the plan or its data.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A stream on a GPU. It is implemented in a library of its own, which only cuda plans load.
/// Failures throw `DeviceError`, or `std::bad_alloc`.
class Device {
public:
  using Memory = std::shared_ptr<std::byte>;

  /// On the calling thread's current GPU. With a null `cudaStream_t`, it makes a stream of its own.
  static std::unique_ptr<Device> open(void *stream = nullptr);
  virtual ~Device() = default;

  virtual int ordinal() const = 0;
  virtual Memory allocate(int64_t bytes) = 0;
  /// Whether an address is the device's rather than the host's.
  virtual bool holds(const void *address) const = 0;
  virtual void wait() = 0;

  // These only enqueue.
  virtual void copy(void *to, const void *from, int64_t bytes) = 0;
  virtual void launch(const Work &work, int64_t threads) = 0;

  // These give null if no algorithm fits the allowance.
  virtual std::unique_ptr<LibraryCall> prepare(const ConvolutionProblem &problem,
                                               Allowance allowance) = 0;
  virtual std::unique_ptr<LibraryCall> prepare(const MatmulProblem &problem,
                                               Allowance allowance) = 0;

  /// Records what `enqueue` enqueues as a graph, and gives a function that enqueues it all at once.
  virtual std::function<void()> record(const std::function<void()> &enqueue) = 0;

  /// Kernels write it, and the host may read it after `wait`.
  Fault *fault = nullptr;
  /// What a fault in the next launch is to be blamed on.
  int64_t step = 0;
};

/// That library's one export. Its name changes whenever this file or a kernel's arguments do.
#define NNCC_OPEN_DEVICE nncc_open_device_1

} // namespace nncc::cuda
