#pragma once

#include "runtime/loader/Plan.h"

#include <functional>

namespace nncc {

/// What an instance of an inference plan carries from run to run. Each method throws, changing
/// nothing, if it cannot do as asked.
class State {
public:
  /// It starts as after `reset`. `device` is null unless the arena is a GPU's.
  State(const Plan &plan, std::byte *arena, cuda::Device *device);

  /// Along the axis that grows. Without one, it is 0.
  int64_t length() const { return held; }
  /// Throws `ContextFull` unless a run can start, and add so many positions in slices.
  void requireRoom(int64_t added) const;
  /// Once a run has succeeded.
  void setLength(int64_t length);

  /// Empties what grows, and zeroes the rest.
  void reset();
  void rewind(int64_t length);

  /// Of what is filled, and a header.
  int64_t savedBytes() const { return savedBytesAt(held); }
  void save(std::span<std::byte> to) const;
  void restore(std::span<const std::byte> from);

private:
  void requireState() const;
  /// Calls `visitor` with each run of the arena that a state of that length fills.
  void forEachRun(int64_t length, const std::function<void(std::span<std::byte>)> &visitor) const;
  int64_t savedBytesAt(int64_t length) const;
  uint64_t fingerprint() const;
  void copy(std::byte *to, const std::byte *from, size_t bytes) const;

  const Plan &plan;
  std::byte *arena;
  cuda::Device *device;
  int64_t held = 0;
};

} // namespace nncc
