#pragma once

#include <cudnn.h>

#include <map>
#include <memory>
#include <span>
#include <vector>

namespace nncc::cuda {

void check(cudnnStatus_t status);

/// An object of cuDNN's graph API. Copies share it, and it keeps alive those that it refers to.
/// Failures throw `DeviceError`.
class Descriptor {
public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind);

  cudnnBackendDescriptor_t handle() const { return shared->handle; }
  cudnnBackendDescriptorType_t kind() const { return shared->kind; }

  template <typename T>
  Descriptor &set(Name name, Type type, const std::vector<T> &values) {
    return setBytes(name, type, std::ssize(values), std::as_bytes(std::span(values)));
  }
  template <typename T>
  Descriptor &set(Name name, Type type, const T &value) {
    return setBytes(name, type, 1, std::as_bytes(std::span(&value, 1)));
  }
  Descriptor &set(Name name, const std::vector<int64_t> &values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor &set(Name name, std::span<const Descriptor> parts);
  Descriptor &set(Name name, const Descriptor &part) { return set(name, {&part, 1}); }

  Descriptor &finalize();
  /// Returns false if cuDNN does not support it.
  bool tryToFinalize();

  // These give what was set, since cuDNN does not tell all of that, and otherwise ask cuDNN.
  template <typename T = int64_t>
  std::vector<T> get(Name name, Type type = CUDNN_TYPE_INT64, int64_t most = 32) const {
    std::vector<T> values(most);
    values.resize(readBytes(name, type, most, std::as_writable_bytes(std::span(values))));
    return values;
  }
  template <typename T = int64_t>
  T getOne(Name name, Type type = CUDNN_TYPE_INT64) const {
    return get<T>(name, type, 1).at(0);
  }
  std::vector<Descriptor> getParts(Name name, cudnnBackendDescriptorType_t kind) const;
  Descriptor getPart(Name name, cudnnBackendDescriptorType_t kind) const;

private:
  struct Shared {
    ~Shared() { cudnnBackendDestroyDescriptor(handle); }

    cudnnBackendDescriptorType_t kind;
    cudnnBackendDescriptor_t handle = nullptr;
    std::map<Name, std::vector<std::byte>> values;
    std::multimap<Name, Descriptor> parts;
  };

  Descriptor &setBytes(Name name, Type type, int64_t count, std::span<const std::byte> bytes);
  /// These return the number of values.
  int64_t readBytes(Name name, Type type, int64_t most, std::span<std::byte> room) const;
  int64_t read(Name name, Type type, int64_t room, void *values) const;

  std::shared_ptr<Shared> shared;
};

} // namespace nncc::cuda
