#include "runtime/core/Copy.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

static Contract checkConcat(const Call &call) {
  size_t axis = call.axis();
  Shape shape = call.inputs[0].shape;
  int64_t total = 0;
  for (const Layout &input : call.inputs) {
    requireType(input, call.inputs[0].type, "piece");
    if (input.rank() == shape.size())
      shape[axis] = input.shape[axis];
    requireShape(input, shape, "piece");
    total = checkedAdd(total, shape[axis]);
  }
  shape[axis] = total;
  return {{{call.inputs[0].type, shape}}};
}

static void runConcat(const Call &call, const Buffers &buffers) {
  size_t axis = call.axis();
  Layout place = call.outputs[0];
  auto *destination = buffers.output<std::byte>();
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    place.shape = call.inputs[i].shape;
    copyElements(buffers.inputs[i], call.inputs[i], destination, place);
    destination += place.shape[axis] * place.strides[axis] * sizeOf(place.type);
  }
}

const Kernel kernels::concat = {"concat", 1, anyInputCount, checkConcat, runConcat};

} // namespace nncc
