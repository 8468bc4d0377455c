#pragma once

#include "dialects/nn/Builder.h"

namespace nncc::compose {

/// NumPy's einsum, as matrix products from left to right. It takes no diagonals.
Value einsum(nn::Builder &b, StringRef equation, ValueRange operands);

} // namespace nncc::compose
