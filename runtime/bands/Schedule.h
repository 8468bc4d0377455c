#pragma once

#include "runtime/backends/Backend.h"
#include "runtime/bands/Geometry.h"

#include <functional>

namespace nncc::bands {

/// A call on whole tensors, with one result.
struct Layer {
  Call call;
  /// The result's axis of rows.
  size_t axis;
  /// In proportion to the product of the strides that lead to the result. It paces one that has no
  /// reader in the group.
  int64_t scale;
  /// For each input, the earlier layer whose result it views, if it is one of the group's.
  std::vector<std::optional<size_t>> producers;
  /// Whether the result is needed whole, outside the group.
  bool isExported;
};

struct Group {
  std::vector<Layer> layers;
  /// Of a band of the last layer's result. It is rounded up to whole rows of what that enlarges.
  int64_t rows;
  /// Each takes an equal share of the rows, and computes again what it needs of its neighbours'.
  int64_t lanes;
};

struct Operand {
  /// The input of the step's layer that it is a part of, or else that layer's result.
  std::optional<size_t> input;
  bool isInScratch;
  int64_t turnStride = 0;
};

/// A call that runs in some consecutive turns of a loop. Offsets are those of its first.
struct Step {
  size_t layer;
  Call call;
  /// The inputs, and then the result.
  std::vector<Operand> operands;
  Range turns;
  int64_t scratchOffset = 0, scratchBytes = 0;
  std::shared_ptr<Implementation> implementation = nullptr;
};

/// The backend has no kernel for some band that reads its layer's weight as it is packed.
struct NeedsRepacking : Error {
  using Error::Error;
};

/// Bytes that are live during some of a turn's layers.
struct Slot {
  Range layers;
  int64_t bytes, offset = 0;
};
/// Sets the offsets so that no two slots that are live together overlap. Returns the bytes in all.
using Packer = std::function<int64_t(std::span<Slot>)>;
/// Quick enough for run time.
int64_t packLargestFirst(std::span<Slot> slots);

/// The loop that runs a group. In each turn, each layer adds the rows that its readers are about to
/// need to a buffer that still holds those they need again. So no lane computes a row twice, and
/// the number of steps does not depend on the number of rows.
struct Schedule {
  /// Throws `NeedsRepacking`, or another `Error` if the group is malformed.
  Schedule(const Group &group, const Target &target, const Packer &pack = packLargestFirst);
  /// One turn on whole tensors, which suits any sizes. Nothing if that takes over `room` bytes.
  static std::optional<Schedule> whole(const Group &group, const Target &target, int64_t room);
  /// Whole tensors if they fit in `room`, and otherwise the tallest bands that do, up to the
  /// group's own. Throws if none do.
  static Schedule within(Group group, const Target &target, int64_t room);

  std::vector<std::vector<Step>> lanes;
  /// For the buffers, and for the steps' own scratch.
  int64_t scratchBytes = 0;

private:
  Schedule() = default;
};

Call copyCall(const Layout &from, const Layout &to);
/// Sets the step's implementation and scratch. One with an empty result needs neither.
void chooseKernel(Step &step, const Target &target);

} // namespace nncc::bands
