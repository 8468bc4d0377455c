#include "runtime/kernels/Concat.h"

#include "runtime/core/Copy.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

Shape joinedShape(std::span<const Layout> pieces, size_t axis) {
  Shape shape = pieces[0].shape;
  int64_t total = 0;
  for (const Layout &piece : pieces) {
    requireType(piece, pieces[0].type, "piece");
    if (piece.rank() == shape.size())
      shape[axis] = piece.shape[axis];
    requireShape(piece, shape, "piece");
    total = checkedAdd(total, shape[axis]);
  }
  shape[axis] = total;
  return shape;
}

static Contract checkConcat(const Call &call) {
  return {{{call.inputs[0].type, joinedShape(call.inputs, call.axis())}}};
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

constexpr Kernel kernels::concat = {
    .name = "concat",
    .minInputs = 1,
    .maxInputs = anyInputCount,
    .attributes = {"axis"},
    .check = checkConcat,
    .reference = runConcat,
    .reach = reachBesideAxis,
};

} // namespace nncc
