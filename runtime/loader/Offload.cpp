#include "runtime/loader/Offload.h"

#include <utility>

namespace nncc {

static size_t tensorCount(const Entry &entry) { return entry.inputs.size() + entry.outputs.size(); }

static const TensorInfo &tensorAt(const Entry &entry, size_t tensor) {
  return tensor < entry.inputs.size() ? entry.inputs[tensor]
                                      : entry.outputs[tensor - entry.inputs.size()];
}

static int64_t stagingOffset(const Entry &entry, size_t tensor) {
  int64_t offset = 0;
  for (size_t earlier = 0; earlier < tensor; ++earlier)
    offset = checkedAdd(offset, alignUp(tensorAt(entry, earlier).bytes()));
  return offset;
}

int64_t Offload::stagingBytes(const Plan &plan) {
  int64_t most = 0;
  for (const Entry &entry : plan.entries)
    most = std::max(most, stagingOffset(entry, tensorCount(entry)));
  return plan.backend == Backend::Cuda ? most : 0;
}

void Offload::tune(Executable &executable) {
  if (executable.plan.backend == Backend::Cuda)
    executable.tuneOn(*cuda::Device::open());
}

Offload::Offload(Executable &executable, void *stream)
    : device(cuda::Device::open(stream)), plan(executable.plan), waitsAfterRuns(!stream) {
  executable.prepareOn(*device);
  for (const Entry &entry : plan.entries)
    entries.push_back({std::vector<Bytes>(tensorCount(entry)),
                       std::vector<const std::byte *>(tensorCount(entry)),
                       {}});
}

std::byte *Offload::borrowOrAllocate(std::byte *given, int64_t bytes, const char *role) {
  require(!given || bytes == 0 || device->holds(given),
          "the {} of a cuda plan must be device memory", role);
  if (given || bytes == 0)
    return given;
  return allocations.emplace_back(device->allocate(bytes)).get();
}

void Offload::bind(size_t entry, size_t tensor, Bytes data) {
  const std::byte *address = data.data();
  // The kernels and the engines were chosen for aligned buffers.
  const bool isAligned = reinterpret_cast<uintptr_t>(address) % cuda::widestAccess == 0;
  if (!data.empty() && !(isAligned && device->holds(address))) {
    if (!staging)
      staging = borrowOrAllocate(nullptr, stagingBytes(plan), "");
    address = staging + stagingOffset(plan.entries[entry], tensor);
  }
  Bound &bound = entries[entry];
  bound.given[tensor] = data;
  if (bound.onDevice[tensor] != address)
    bound.graph = nullptr;
  bound.onDevice[tensor] = address;
}

void Offload::run(size_t entry, RunSizes &sizes, const std::function<void()> &enqueue,
                  bool mayReplay) {
  const Entry &described = plan.entries[entry];
  const Bound &bound = entries[entry];
  auto copyStaged = [&](size_t tensor, const std::byte *to, const std::byte *from) {
    if (to != from && sizes.bytesOf(tensorAt(described, tensor)) > 0)
      device->copy(const_cast<std::byte *>(to), from, sizes.bytesOf(tensorAt(described, tensor)));
  };
  for (size_t tensor = 0; tensor < described.inputs.size(); ++tensor)
    copyStaged(tensor, bound.onDevice[tensor], bound.given[tensor].data());
  if (mayReplay && bound.isRecordedFor(sizes.samples))
    bound.graph();
  else
    enqueue();
  for (size_t tensor = described.inputs.size(); tensor < tensorCount(described); ++tensor)
    copyStaged(tensor, bound.given[tensor].data(), bound.onDevice[tensor]);
  if (waitsAfterRuns)
    wait();
}

void Offload::record(size_t entry, int64_t samples, const std::function<void()> &enqueue) {
  if (entries[entry].isRecordedFor(samples))
    return;
  entries[entry].graph = device->record(enqueue);
  entries[entry].recordedSamples = samples;
}

void Offload::wait() {
  device->wait();
  cuda::Fault fault = std::exchange(*device->fault, {});
  if (fault.hasOccurred)
    fail("node '{}': the index {} is outside an axis of size {}",
         plan.entries.at(fault.step >> 32).steps.at(static_cast<uint32_t>(fault.step)).name,
         fault.index, fault.size);
}

} // namespace nncc
