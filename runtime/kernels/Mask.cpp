// One bit for each element, which is all that the gradient of a ReLU or a clip needs of its input.

#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

static Shape maskShape(const Call &call) {
  requireType(call.inputs[0], ElementType::F32, "tensor");
  Shape shape = call.inputs[0].shape;
  shape[call.axis()] = ceilDiv(shape[call.axis()], 8);
  return shape;
}

static Contract checkPackMask(const Call &call) {
  call.real("low");
  call.real("high");
  return {{{ElementType::U8, maskShape(call)}}};
}

static void runPackMask(const Call &call, const Buffers &buffers) {
  const Layout &input = call.inputs[0], &mask = call.outputs[0];
  size_t axis = call.axis();
  float low = call.real("low"), high = call.real("high");
  forEachIndex(mask.shape, [&](const Index &byte) {
    Index element = byte;
    element[axis] *= 8;
    uint8_t bits = 0;
    for (int bit = 0; bit < 8 && element[axis] < input.shape[axis]; ++bit, ++element[axis]) {
      float value = buffers.input()[input.offsetOf(element)];
      bits |= (low < value && value < high) << bit;
    }
    buffers.output<uint8_t>()[mask.offsetOf(byte)] = bits;
  });
}

static Contract checkApplyMask(const Call &call) {
  call.real("slope");
  requireType(call.inputs[1], ElementType::U8, "mask");
  requireShape(call.inputs[1], maskShape(call), "mask");
  return {{{ElementType::F32, call.inputs[0].shape}}, {0}};
}

static void runApplyMask(const Call &call, const Buffers &buffers) {
  size_t axis = call.axis();
  float slope = call.real("slope");
  forEachIndex(call.inputs[0].shape, [&](const Index &element) {
    Index byte = element;
    byte[axis] /= 8;
    bool isSet = buffers.input<uint8_t>(1)[call.inputs[1].offsetOf(byte)] >> element[axis] % 8 & 1;
    float gradient = buffers.input()[call.inputs[0].offsetOf(element)];
    float leaked = slope == 0 ? 0 : gradient * slope;
    buffers.output()[call.outputs[0].offsetOf(element)] = isSet ? gradient : leaked;
  });
}

constexpr Kernel kernels::packMask = {
    .name = "pack_mask",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axis", "low", "high"},
    .check = checkPackMask,
    .reference = runPackMask,
};
constexpr Kernel kernels::applyMask = {
    .name = "apply_mask",
    .minInputs = 2,
    .maxInputs = 2,
    .attributes = {"axis", "slope"},
    .check = checkApplyMask,
    .reference = runApplyMask,
};

} // namespace nncc
