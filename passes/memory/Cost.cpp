#include "passes/memory/Cost.h"

#include "runtime/kernels/Kernel.h"

namespace nncc {

int64_t distinctBytes(const Layout &operand) {
  int64_t bytes = sizeOf(operand.type);
  for (size_t axis = 0; axis < operand.rank(); ++axis)
    bytes *= operand.strides[axis] == 0 && !operand.packing ? 1 : operand.shape[axis];
  return bytes;
}

double predictMicroseconds(const Call &call) {
  constexpr double overhead = 2, productsEach = 150e3, bytesEach = 40e3;
  double bytes = 0;
  for (const auto *operands : {&call.inputs, &call.outputs})
    for (const Layout &operand : *operands)
      bytes += distinctBytes(operand);
  // Arithmetic hides most of the traffic, or the other way around.
  double arithmetic = inferResults(call).products / productsEach, traffic = bytes / bytesEach;
  return overhead + std::max(arithmetic, traffic) + std::min(arithmetic, traffic) / 2;
}

} // namespace nncc
