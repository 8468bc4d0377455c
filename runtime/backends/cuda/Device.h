#pragma once

#include "runtime/backends/cuda/Problems.h"
#include "runtime/backends/cuda/work/Work.h"

#include <functional>
#include <memory>
#include <span>

namespace nncc::cuda {

class Device;

/// A request with its engine chosen. Streams may share one.
class LibraryCall {
public:
  virtual ~LibraryCall() = default;
  virtual void enqueue(Device &device, const Arguments &arguments) const = 0;

  Engine engine{};
};

/// A specialized kernel, which streams may share.
struct CompiledKernel {
  /// Null if it could not be compiled or loaded, for the reason in `failure`.
  std::shared_ptr<void> handle;
  std::string failure;
};

struct Launch {
  int blocks, threadsEach;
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

  /// The best few engines that fit the request, from the one that the library expects most of.
  virtual std::vector<std::unique_ptr<LibraryCall>> offer(const Request &request, size_t most) = 0;
  /// Each source defines one kernel; see specialize/KernelWriter.h.
  virtual std::vector<CompiledKernel> compile(std::span<const std::string> sources) = 0;

  // These only enqueue.
  virtual void copy(void *to, const void *from, int64_t bytes) = 0;
  virtual void launch(const Work &work, int64_t threads) = 0;
  virtual void launch(const CompiledKernel &kernel, Launch size,
                      std::span<void *const> addresses) = 0;

  /// Records what `enqueue` enqueues as a graph, and gives a function that enqueues it all at once.
  virtual std::function<void()> record(const std::function<void()> &enqueue) = 0;

  virtual void startTimer() = 0;
  /// Waits, and gives the milliseconds that the GPU has spent since then.
  virtual double stopTimer() = 0;

  /// Kernels write it, and the host may read it after `wait`.
  Fault *fault = nullptr;
  /// What a fault in the next launch is to be blamed on.
  int64_t step = 0;
};

/// That library's one export. Its name changes whenever this file or a kernel's arguments do.
#define NNCC_OPEN_DEVICE nncc_open_device_2

} // namespace nncc::cuda
