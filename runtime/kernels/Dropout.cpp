#include "runtime/kernels/Dropout.h"

#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

Dropout::Dropout(const Call &call, const Buffers &buffers)
    : Dropout(*buffers.input<int64_t>(1), call.integer("stream"), call.real("probability")) {}

static Contract checkDropout(const Call &call) {
  requireType(call.inputs[0], ElementType::F32, "tensor");
  requireType(call.inputs[1], ElementType::I64, "seed");
  requireShape(call.inputs[1], {}, "seed");
  call.integer("stream");
  float probability = call.real("probability");
  require(probability >= 0 && probability <= 1, "a probability must be from 0 to 1, got {}",
          probability);
  return {{{ElementType::F32, call.inputs[0].shape}}, {0}};
}

static void runDropout(const Call &call, const Buffers &buffers) {
  Dropout dropout(call, buffers);
  uint64_t position = 0;
  forEachIndex(call.inputs[0].shape, [&](Dims index) {
    buffers.output()[call.outputs[0].offsetOf(index)] =
        dropout(buffers.input()[call.inputs[0].offsetOf(index)], position, position >> 32);
    ++position;
  });
}

constexpr Kernel kernels::dropout = {
    .name = "dropout",
    .minInputs = 2,
    .maxInputs = 2,
    .attributes = {"probability", "stream"},
    .check = checkDropout,
    .reference = runDropout,
};

} // namespace nncc
