#pragma once

#include "runtime/core/Layout.h"

#include <map>

namespace nncc {

namespace cuda {
class Device;
} // namespace cuda

struct Attribute {
  std::vector<int64_t> integers;
  std::vector<float> floats;
  bool operator==(const Attribute &) const = default;
};

/// A request to run a kernel: everything about one step except where its buffers are.
struct Call {
  std::string kernel;
  std::vector<Layout> inputs, outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  /// Whether the second input holds the same values on every run, and so may be packed ahead.
  bool constantWeight = false;

  bool hasNarrowFloats() const;
  /// The same call with float32 in their place.
  Call widened() const;

  bool has(std::string_view name) const { return attributes.contains(name); }

  // These throw if the attribute is missing or has another form.
  const Attribute &attribute(std::string_view name) const;
  const Shape &integers(std::string_view name) const { return attribute(name).integers; }
  int64_t integer(std::string_view name) const;
  float real(std::string_view name) const;
  float real(std::string_view name, float fallback) const {
    return has(name) ? real(name) : fallback;
  }
  /// `count` integers, none below `minimum` and all small enough to multiply.
  const Shape &sizes(std::string_view name, size_t count, int64_t minimum) const;
  /// An axis of the first input.
  size_t axis(std::string_view name = "axis") const;
  /// Ascending axes of the first input.
  const Shape &axes() const { return axes(inputs[0].rank()); }
  /// Ascending axes of a tensor of this rank.
  const Shape &axes(size_t rank) const;

  bool operator==(const Call &) const = default;
};

/// The addresses of a call's operands: of each one's first element, with its offset applied.
struct Buffers {
  std::span<const void *const> inputs;
  std::span<void *const> outputs;
  void *scratch = nullptr;
  /// Whose memory they are, and on whose stream the call runs. Null for the host.
  cuda::Device *device = nullptr;

  template <typename T = float>
  const T *input(size_t index = 0) const {
    return static_cast<const T *>(inputs[index]);
  }
  template <typename T = float>
  T *output(size_t index = 0) const {
    return static_cast<T *>(outputs[index]);
  }
};

} // namespace nncc
