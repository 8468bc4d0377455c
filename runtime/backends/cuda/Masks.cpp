// Masks of one bit for each element. With an axis split into bytes and bits, making one is a sum
// and applying one is a map.

#include "runtime/backends/cuda/Cuda.h"
#include "runtime/backends/cuda/Generic.h"
#include "runtime/backends/cuda/specialize/Specialize.h"

namespace nncc::cuda {
namespace {

/// Some bytes of a mask that all have the same number of bits in use.
struct Bytes {
  /// With an axis of bits after the axis of bytes.
  Operand split(const Operand &elements) const {
    const int64_t stride = elements.layout.strides[axis];
    Operand part = elements.sliced(axis, 8 * first, count);
    part.layout.strides[axis] = 8 * stride;
    return part.withAxis(axis + 1, bits, stride);
  }
  Operand of(const Operand &mask) const {
    return mask.sliced(axis, first, count).withAxis(axis + 1, 1, 0);
  }
  /// Each element's place in its byte.
  Operand bitNumbers(const Operand &elements) const {
    Layout numbers = split(elements).layout;
    numbers.offset = 0;
    std::ranges::fill(numbers.strides, 0);
    numbers.strides[axis + 1] = 1;
    return {Tensor::None, 0, numbers};
  }

  size_t axis;
  int64_t first, count, bits;
};

/// The full bytes, and then a last one that is not. None if they are too large to specialize.
std::vector<Bytes> bytesOf(const Call &call) {
  const size_t axis = call.axis();
  const int64_t size = call.inputs[0].shape[axis];
  std::vector<Bytes> parts = {{axis, 0, size / 8, 8}, {axis, size / 8, 1, size % 8}};
  std::erase_if(parts, [](const Bytes &part) { return part.count * part.bits == 0; });
  const bool isModest =
      std::ranges::all_of(call.inputs, canSpecialize) && canSpecialize(call.outputs[0]);
  return isModest ? parts : std::vector<Bytes>();
}

} // namespace

void planPackMask(Recipe &recipe, const Call &call) {
  const Operand mask = outputOf(call), input = inputOf(call, 0);
  const float low = call.real("low"), high = call.real("high");
  recipe.specialize(
      [&] {
        const std::string term = text("return {{{} < x0 && x0 < {} ? float(1 << x1) : 0}};",
                                      literalFor(low), literalFor(high));
        for (const Bytes &bytes : bytesOf(call))
          specializeReduction(recipe, {.statistic = totalsOf(Function::Add, 1, term),
                                       .inputs = {bytes.split(input), bytes.bitNumbers(input)},
                                       .results = {bytes.of(mask)}});
      },
      [&] {
        PackMaskWork work{{}, {}, input.layout.shape[call.axis()], low, high};
        work.lines = shareLines({mask, input}, call.axis(), work.tensors);
        recipe.launch(work, mask.layout.elements());
      });
}

void planApplyMask(Recipe &recipe, const Call &call) {
  const Operand result = outputOf(call), input = inputOf(call, 0), mask = inputOf(call, 1);
  const float slope = call.real("slope");
  recipe.specialize(
      [&] {
        const std::string body = text("return int(x1) >> x2 & 1 ? x0 : {};",
                                      slope == 0 ? "0" : "x0 * " + literalFor(slope));
        for (const Bytes &bytes : bytesOf(call))
          specializeMap(recipe, body, bytes.split(result),
                        {bytes.split(input), bytes.of(mask), bytes.bitNumbers(input)});
      },
      [&] {
        ApplyMaskWork work{{}, {}, slope};
        work.lines = shareLines({result, input, mask}, call.axis(), work.tensors);
        recipe.launch(work, result.layout.elements());
      });
}

} // namespace nncc::cuda
