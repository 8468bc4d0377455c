#include "runtime/backends/cuda/Operand.h"

namespace nncc::cuda {

static std::byte *addressIn(const Buffers &buffers, Tensor::Buffer buffer, size_t index,
                            int64_t start) {
  switch (buffer) {
  case Tensor::None:
    return nullptr;
  case Tensor::Input:
    return const_cast<std::byte *>(buffers.input<std::byte>(index)) + start;
  case Tensor::Output:
    return buffers.output<std::byte>(index) + start;
  case Tensor::Scratch:
    return static_cast<std::byte *>(buffers.scratch) + start;
  }
  __builtin_unreachable();
}

std::byte *addressOf(const Tensor &tensor, const Buffers &buffers) {
  return addressIn(buffers, tensor.buffer, tensor.index, tensor.start);
}

std::byte *Operand::address(const Buffers &buffers) const {
  return addressIn(buffers, buffer, index, layout.offset * sizeOf(layout.type));
}

Operand Operand::sliced(size_t axis, int64_t start, int64_t size) const {
  Operand part = *this;
  part.layout.offset += start * layout.strides[axis];
  part.layout.shape[axis] = size;
  return part;
}

Operand Operand::withAxis(size_t axis, int64_t size, int64_t stride) const {
  Operand wider = *this;
  wider.layout.shape.insert(wider.layout.shape.begin() + axis, size);
  wider.layout.strides.insert(wider.layout.strides.begin() + axis, stride);
  return wider;
}

Tensor Operand::tensor() const {
  require(layout.rank() <= mostAxes, "cuda kernels take at most {} axes that do not merge, not {}",
          mostAxes, layout.rank());
  Tensor tensor{buffer, layout.type, static_cast<uint32_t>(index),
                layout.offset * sizeOf(layout.type)};
  std::ranges::copy(layout.strides, tensor.strides.begin());
  if (layout.elements() > 0) {
    tensor.lowest = layout.byteRange().first - tensor.start;
    tensor.end = layout.byteRange().second - tensor.start;
  }
  return tensor;
}

static Operand operandOf(Tensor::Buffer buffer, size_t index, Layout layout) {
  layout.offset = 0;
  return {buffer, index, std::move(layout)};
}
Operand inputOf(const Call &call, size_t index) {
  return operandOf(Tensor::Input, index, call.inputs[index]);
}
Operand outputOf(const Call &call, size_t index) {
  return operandOf(Tensor::Output, index, call.outputs[index]);
}

void coalesce(std::span<Operand> operands) {
  std::vector<Layout> layouts;
  for (const Operand &operand : operands)
    layouts.push_back(operand.layout);
  nncc::coalesce(layouts, 1);
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i].layout = std::move(layouts[i]);
}

size_t separateAxes(std::span<Operand> operands, Dims resultShape) {
  std::vector<Operand> reduced(operands.begin(), operands.end());
  for (size_t i = 0; i < operands.size(); ++i)
    for (size_t axis = 0; axis < resultShape.size(); ++axis)
      (resultShape[axis] > 1 ? reduced[i] : operands[i]).layout.shape[axis] = 1;
  coalesce(operands);
  coalesce(reduced);
  const size_t kept = operands[0].layout.rank();
  for (size_t i = 0; i < operands.size(); ++i) {
    Layout &layout = operands[i].layout;
    std::ranges::copy(reduced[i].layout.shape, std::back_inserter(layout.shape));
    std::ranges::copy(reduced[i].layout.strides, std::back_inserter(layout.strides));
  }
  return kept;
}

} // namespace nncc::cuda
