// Copies, kernels and graphs, on the host.

#include "test/cuda/HostStream.h"

#include "test/cuda/HostMemory.h"

#include <cstring>
#include <utility>

namespace nncc::cuda::driver {

using namespace stand_in;

void open(Context &context) {
  context.cudnn = reinterpret_cast<cudnnHandle_t>(new Stream);
  context.fault = new Fault;
}

void close(Context &context) noexcept {
  delete &Stream::of(context);
  delete context.fault;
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
  Stream::of(context).queue.emplace_back([=, held = std::move(held)] {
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
  Stream::of(context).queue.emplace_back([=] { std::visit(run, work); });
}

std::function<void()> record(const Context &context, const std::function<void()> &enqueue) {
  auto &queue = Stream::of(context).queue;
  auto earlier = std::exchange(queue, {});
  Stream::isRecording = true;
  enqueue();
  Stream::isRecording = false;
  return [&queue, graph = std::exchange(queue, std::move(earlier))] {
    queue.insert(queue.end(), graph.begin(), graph.end());
  };
}

} // namespace nncc::cuda::driver
