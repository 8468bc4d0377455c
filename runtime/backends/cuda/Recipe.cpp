#include "runtime/backends/cuda/Recipe.h"

namespace nncc::cuda {

static std::byte *addressIn(const Buffers &buffers, Tensor::Buffer buffer, size_t index,
                            int64_t start) {
  if (buffer == Tensor::None)
    return nullptr;
  const void *base = buffer == Tensor::Input    ? buffers.inputs[index]
                     : buffer == Tensor::Output ? buffers.outputs[index]
                                                : buffers.scratch;
  return static_cast<std::byte *>(const_cast<void *>(base)) + start;
}

Operand Operand::sliced(size_t axis, int64_t start, int64_t size) const {
  Operand part = *this;
  part.layout.offset += start * layout.strides[axis];
  part.layout.shape[axis] = size;
  return part;
}

std::byte *Operand::address(const Buffers &buffers) const {
  return addressIn(buffers, buffer, index, layout.offset * sizeOf(layout.type));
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

void Sequence::launch(Work work, int64_t threads) {
  if (threads == 0)
    return;
  add([work, threads](const Buffers &buffers) {
    Work bound = work;
    std::visit(
        [&](auto &kernel) {
          for (Tensor &tensor : kernel.tensors)
            tensor.data = addressIn(buffers, tensor.buffer, tensor.index, tensor.start);
          if constexpr (requires { kernel.check; }) {
            kernel.check.fault = buffers.device->fault;
            kernel.check.step = buffers.device->step;
          }
        },
        bound);
    buffers.device->launch(bound, threads);
  });
}

Operand Recipe::temporary(ElementType type, Dims shape, Dims order) {
  if (workspaceAt)
    throw std::logic_error("a temporary cannot follow the workspace");
  Layout layout = Layout::dense(type, shape, order);
  layout.offset = scratchBytes / sizeOf(type);
  scratchBytes = alignUp(checkedAdd(scratchBytes, layout.elements() * sizeOf(type)));
  return {Tensor::Scratch, 0, layout};
}

Recipe::Attempt Recipe::library(std::variant<ConvolutionProblem, MatmulProblem> problem,
                                int64_t workspaceBytes) {
  constexpr int64_t boundary = LibraryCall::workspaceAlignment;
  int64_t at = *(workspaceAt = workspaceAt.value_or(scratchBytes));
  scratchBytes = std::max(scratchBytes, alignUp(at + boundary + workspaceBytes));
  const Prepared *prepared =
      libraryCalls.emplace_back(std::make_unique<Prepared>(Prepared{problem, workspaceBytes, {}}))
          .get();
  return [prepared, at](const Buffers &buffers, Arguments arguments) {
    std::byte *start = static_cast<std::byte *>(buffers.scratch) + at;
    arguments.workspace = start + -reinterpret_cast<uintptr_t>(start) % boundary;
    // A sample, a band or a slice may start anywhere.
    for (const void *address : std::initializer_list<const void *>{
             arguments.left, arguments.right, arguments.result, arguments.addend, arguments.bias})
      if (reinterpret_cast<uintptr_t>(address) % LibraryCall::alignment != 0)
        return false;
    return prepared->call && prepared->call->enqueue(*buffers.device, arguments);
  };
}

void Recipe::prepareOn(Device &device, bool allowsTf32) {
  for (const auto &prepared : libraryCalls)
    prepared->call = std::visit(
        [&](const auto &problem) {
          return device.prepare(problem, {prepared->workspaceBytes, allowsTf32});
        },
        prepared->problem);
  if (std::ranges::any_of(libraryCalls, [](const auto &prepared) { return !prepared->call; }))
    name = "cuda:fallback";
}

Grid shareGrid(std::span<const Operand> operands, std::span<Tensor> tensors) {
  std::vector<Layout> layouts;
  for (const Operand &operand : operands)
    layouts.push_back(operand.layout);
  coalesce(layouts, 1);
  for (size_t i = 0; i < operands.size(); ++i)
    tensors[i] = operands[i].with(layouts[i]).tensor();
  Grid grid{static_cast<int>(layouts[0].rank())};
  std::ranges::copy(layouts[0].shape, grid.sizes.begin());
  return grid;
}

Lines shareLines(std::vector<Operand> operands, size_t axis, std::span<Tensor> tensors) {
  const std::vector<Operand> whole = operands;
  for (Operand &operand : operands)
    operand.layout.shape[axis] = 1;
  Lines lines{shareGrid(operands, tensors), whole[0].layout.shape[axis]};
  Shape order = whole[0].layout.order();
  lines.inner = elementCount(
      permuted(whole[0].layout.shape, {std::ranges::find(order, axis) + 1, order.end()}));
  for (size_t i = 0; i < whole.size(); ++i) {
    Tensor &tensor = tensors[i];
    tensor.step = whole[i].layout.strides[axis];
    int64_t reach = (whole[i].layout.shape[axis] - 1) * tensor.step * sizeOf(tensor.type);
    (tensor.step < 0 ? tensor.lowest : tensor.end) += reach;
  }
  return lines;
}

} // namespace nncc::cuda
