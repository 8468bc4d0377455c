// The kernels that give positions: iota and non_zero.

#include "runtime/kernels/Kernel.h"

#include <numeric>

namespace nncc {

static Contract checkIota(const Call &call) {
  const int64_t first = call.integer("first");
  require(first >= -maxElements && first <= maxElements, "cannot count from {}", first);
  return {{{ElementType::I64, {call.integer("count")}}}};
}

static void runIota(const Call &call, const Buffers &buffers) {
  auto *positions = buffers.output<int64_t>();
  std::iota(positions, positions + call.outputs[0].shape[0], call.integer("first"));
}

static Contract checkNonZero(const Call &call) {
  requireType(call.inputs[0], ElementType::Bool, "mask");
  require(call.inputs[0].rank() == 1, "expected a vector");
  return {{{ElementType::I64, call.inputs[0].shape}, {ElementType::I64, {}}}};
}

static void runNonZero(const Call &call, const Buffers &buffers) {
  const int64_t length = call.inputs[0].shape[0], stride = call.inputs[0].strides[0];
  const auto *mask = buffers.input<uint8_t>();
  auto *positions = buffers.output<int64_t>();
  int64_t count = 0;
  for (int64_t position = 0; position < length; ++position) {
    positions[count] = position;
    count += mask[position * stride] != 0;
  }
  std::fill(positions + count, positions + length, 0);
  *buffers.output<int64_t>(1) = count;
}

constexpr Kernel kernels::iota = {
    .name = "iota",
    .minInputs = 0,
    .maxInputs = 0,
    .attributes = {{"first", 2}, {"count", 2}},
    .check = checkIota,
    .reference = runIota,
    .since = 2,
};

constexpr Kernel kernels::nonZero = {
    .name = "non_zero",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {},
    .check = checkNonZero,
    .reference = runNonZero,
    .since = 2,
};

} // namespace nncc
