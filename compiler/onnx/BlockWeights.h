#pragma once

#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

/// Integers with a scale for each `block` of them along `axis`, as floats. The zero points may be
/// null. Null unless they are a constant matrix of bytes, which then stays as narrow as it is.
Value dequantizeMatrix(Builder &b, Value integers, Value scales, Value zeros, int64_t axis,
                       int64_t block);

} // namespace nncc::onnx
