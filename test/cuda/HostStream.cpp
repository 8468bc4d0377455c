// Copies, generic kernels, graphs and timers, on the host.

#include "test/cuda/HostStream.h"

#include "test/cuda/Gpus.h"
#include "test/cuda/HostMemory.h"

#include <cstring>
#include <utility>

namespace nncc::cuda {

bool stand_in::isTold(std::string_view word) {
  const char *setting = getenv("NNCC_STAND_IN");
  return setting && std::string_view(setting).find(word) != std::string_view::npos;
}

/// For tests, which cannot see it otherwise.
static int64_t recordings = 0;
extern "C" __attribute__((visibility("default"))) int64_t nncc_stand_in_recordings() {
  return recordings;
}

} // namespace nncc::cuda

namespace nncc::cuda::driver {

using namespace stand_in;

void open(Context &context) {
  context.cublas = reinterpret_cast<cublasLtHandle_t>(new Stream);
  context.fault = new Fault;
  describeGpu(context);
}

void close(Context &context) noexcept {
  delete &Stream::of(context);
  delete context.fault;
}

void startTimer(const Context &context) {
  wait(context);
  Stream::of(context).started = std::chrono::steady_clock::now();
  Stream::of(context).pretendedMilliseconds = 0;
}

double stopTimer(const Context &context) {
  wait(context);
  const Stream &stream = Stream::of(context);
  const std::chrono::duration<double, std::milli> spent =
      std::chrono::steady_clock::now() - stream.started;
  return spent.count() + stream.pretendedMilliseconds;
}

void wait(const Context &context) {
  expect(!Stream::isRecording, "nothing waits in a run");
  Access access;
  for (const auto &action : std::exchange(Stream::of(context).queue, {}))
    action();
}

void copy(const Context &context, void *to, const void *from, int64_t bytes) {
  const void *onDevice = isOnDevice(to) ? to : from;
  // Like CUDA, it has read pageable memory by the time it returns.
  std::vector<std::byte> held;
  if (!isOnDevice(from))
    held.assign(static_cast<const std::byte *>(from), static_cast<const std::byte *>(from) + bytes);
  Stream::of(context).enqueue([=, held = std::move(held)] {
    Extent checked(onDevice, bytes, 1);
    std::memcpy(to, held.empty() ? from : held.data(), bytes);
  });
}

void launch(const Context &context, const Work &work, int64_t threads) {
  auto run = [threads](const auto &kernel) {
    for (const Tensor &tensor : kernel.tensors)
      if (tensor.data)
        Extent checked(tensor.data + tensor.lowest, tensor.end - tensor.lowest,
                       sizeOf(tensor.type));
    // In an order that no kernel would rely on by accident.
    for (int64_t first : {threads - 2, threads - 1})
      for (int64_t thread = first; thread >= 0; thread -= 2)
        kernel(thread);
  };
  Stream::of(context).enqueue([=] { std::visit(run, work); });
}

std::function<void()> record(Context &context, const std::function<void()> &enqueue) {
  auto &queue = Stream::of(context).queue;
  auto earlier = std::exchange(queue, {});
  ++recordings;
  Stream::isRecording = true;
  enqueue();
  Stream::isRecording = false;
  return [&queue, graph = std::exchange(queue, std::move(earlier))] {
    queue.insert(queue.end(), graph.begin(), graph.end());
  };
}

} // namespace nncc::cuda::driver
