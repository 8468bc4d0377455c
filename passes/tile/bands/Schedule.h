#pragma once

#include "passes/tile/bands/Geometry.h"
#include "runtime/backends/Backend.h"

namespace nncc::bands {

/// A call on whole tensors, with one result.
struct Layer {
  Call call;
  /// The result's axis of rows.
  size_t axis;
  /// The product of the strides that lead to the result. It paces one that has no reader in the
  /// group.
  int64_t scale;
  /// For each input, the earlier layer whose result it views, if it is one of the group's.
  std::vector<std::optional<size_t>> producers;
  /// Whether the result is needed whole, outside the group.
  bool isExported;
};

struct Group {
  std::vector<Layer> layers;
  /// Of a band of the last layer's result.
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
};

/// The backend has no kernel for some band that reads its layer's weight as it is packed.
struct NeedsRepacking : Error {
  using Error::Error;
};

/// The loop that runs a group. In each turn, each layer adds the rows that its readers are about to
/// need to a buffer that still holds those they need again. So no lane computes a row twice, and
/// the number of steps does not depend on the number of rows.
struct Schedule {
  /// Throws `NeedsRepacking`, or another `Error` if the group is malformed.
  Schedule(const Group &group, const Target &target);

  std::vector<std::vector<Step>> lanes;
  /// For the buffers, and for the steps' own scratch.
  int64_t scratchBytes = 0;
};

} // namespace nncc::bands
