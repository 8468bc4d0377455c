#include "runtime/backends/cuda/driver/Descriptor.h"

#include "runtime/backends/cuda/Device.h"

namespace nncc::cuda {

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_ALLOC_FAILED)
    throw std::bad_alloc();
  if (status != CUDNN_STATUS_SUCCESS)
    throw DeviceError(std::string("cuDNN failed: ") + cudnnGetErrorString(status));
}

static std::vector<cudnnBackendDescriptor_t> handlesOf(std::span<const Descriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &Descriptor::handle);
  return handles;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t kind) : shared(std::make_shared<Shared>()) {
  shared->kind = kind;
  check(cudnnBackendCreateDescriptor(kind, &shared->handle));
}

Descriptor &Descriptor::setBytes(Name name, Type type, int64_t count,
                                 std::span<const std::byte> bytes) {
  check(cudnnBackendSetAttribute(handle(), name, type, count, bytes.data()));
  shared->values[name].assign(bytes.begin(), bytes.end());
  return *this;
}

Descriptor &Descriptor::set(Name name, std::span<const Descriptor> parts) {
  for (const Descriptor &part : parts)
    shared->parts.emplace(name, part);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handlesOf(parts));
}

Descriptor &Descriptor::finalize() {
  check(cudnnBackendFinalize(handle()));
  return *this;
}

bool Descriptor::tryToFinalize() { return cudnnBackendFinalize(handle()) == CUDNN_STATUS_SUCCESS; }

int64_t Descriptor::read(Name name, Type type, int64_t room, void *values) const {
  int64_t count = 0;
  check(cudnnBackendGetAttribute(handle(), name, type, room, &count, values));
  return count;
}

int64_t Descriptor::readBytes(Name name, Type type, int64_t most, std::span<std::byte> room) const {
  auto given = shared->values.find(name);
  if (given == shared->values.end())
    return read(name, type, most, room.data());
  const size_t bytes = std::min(given->second.size(), room.size());
  std::copy_n(given->second.begin(), bytes, room.begin());
  return bytes / (room.size() / most);
}

std::vector<Descriptor> Descriptor::getParts(Name name, cudnnBackendDescriptorType_t kind) const {
  std::vector<Descriptor> parts;
  for (int64_t left = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr); left > 0; --left)
    parts.emplace_back(kind).shared->parts.emplace(name, *this);
  if (parts.empty())
    return parts;
  const int64_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts),
                             static_cast<void *>(handlesOf(parts).data()));
  parts.erase(parts.begin() + std::min(count, std::ssize(parts)), parts.end());
  return parts;
}

Descriptor Descriptor::getPart(Name name, cudnnBackendDescriptorType_t kind) const {
  if (auto given = shared->parts.find(name); given != shared->parts.end())
    return given->second;
  Descriptor part(kind);
  read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void *>(&part.shared->handle));
  return part;
}

} // namespace nncc::cuda
