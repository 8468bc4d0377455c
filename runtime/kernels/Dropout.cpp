#include "runtime/kernels/Dropout.h"

#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

static uint64_t splitMix64(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

Dropout::Dropout(const Call &call, const Buffers &buffers) {
  uint64_t key = splitMix64(splitMix64(*buffers.input<int64_t>(1)) + call.integer("stream"));
  keys[0] = key;
  keys[1] = key >> 32;
  float probability = call.real("probability");
  threshold = std::lround(std::ldexp(probability, drawBits));
  scale = probability < 1 ? 1 / (1 - probability) : 0;
}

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

const Kernel kernels::dropout = {"dropout", 2, 2, checkDropout, runDropout};

} // namespace nncc
