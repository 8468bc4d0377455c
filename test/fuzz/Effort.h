#pragma once

#include "runtime/kernels/Kernel.h"

namespace nncc {

/// About how many steps of arithmetic a valid call takes. One that is safe may still be slow.
inline double effortOf(const Call &call) {
  double elements = 1, taps = 1;
  for (const auto *operands : {&call.inputs, &call.outputs})
    for (const Layout &operand : *operands) {
      // Loops may run over the other axes of an empty tensor.
      double count = 1;
      for (int64_t size : operand.shape)
        count *= std::max<int64_t>(size, 1);
      auto [first, end] = operand.byteRange();
      elements += std::max(count, static_cast<double>(end - first) / sizeof(float));
    }
  for (const char *name : {"kernel", "samples", "taps"})
    for (int64_t size : call.has(name) ? call.integers(name) : Shape())
      taps *= std::max<int64_t>(size, 1);
  return elements * taps + inferResults(call).products;
}

} // namespace nncc
