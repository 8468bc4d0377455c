#pragma once

#include "runtime/core/Range.h"
#include "runtime/kernels/Coding.h"

/// Vector loops over one group of rows of a coded weight.
namespace nncc::cpu::conv {

/// Writes some columns, of which the first is even, as floats. An odd count gets one more.
void decodePanel(const Coding &coding, const std::byte *group, Range columns, float *panel);

/// Writes the products of `input` with the group's first `count` rows, decoding as it goes.
void multiplyRow(const Coding &coding, const std::byte *group, const float *input, float *out,
                 int64_t count);

} // namespace nncc::cpu::conv
