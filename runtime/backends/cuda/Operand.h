#pragma once

#include "runtime/backends/cuda/work/Tensor.h"
#include "runtime/core/Call.h"

namespace nncc::cuda {

/// A view of one of a step's buffers. Its offset counts from the address in `Buffers`. One with no
/// buffer is absent or, if it has a shape, stands for its own offsets, which number the elements.
struct Operand {
  Tensor::Buffer buffer = Tensor::None;
  size_t index = 0;
  Layout layout;

  Operand with(Layout other) const { return {buffer, index, std::move(other)}; }
  Operand sliced(size_t axis, int64_t start, int64_t size) const;
  Operand broadcastTo(Dims shape) const { return with(layout.broadcastTo(shape)); }
  /// With a new axis before `axis`.
  Operand withAxis(size_t axis, int64_t size, int64_t stride) const;

  int64_t movedBytes() const { return buffer == Tensor::None ? 0 : layout.distinctBytes(); }
  std::byte *address(const Buffers &buffers) const;
  /// With the layout's own axes.
  Tensor tensor() const;
};

Operand inputOf(const Call &call, size_t index);
Operand outputOf(const Call &call, size_t index = 0);

/// Null for a tensor with no buffer.
std::byte *addressOf(const Tensor &tensor, const Buffers &buffers);

/// Gives equally shaped operands as few axes as their strides allow, in the memory order of the
/// first.
void coalesce(std::span<Operand> operands);

/// Gives equally shaped operands the axes that a result of `resultShape` keeps, and then those that
/// it does not, each merged where they can be and in the order of the first. Returns how many are
/// kept.
size_t separateAxes(std::span<Operand> operands, Dims resultShape);

} // namespace nncc::cuda
