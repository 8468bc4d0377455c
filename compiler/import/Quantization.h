#pragma once

#include "dialects/nn/Builder.h"

/// Conversions between floats and integers that stand for (integer - zero) * scale. The scale and
/// the zero point broadcast against the tensor. Where they are simple enough, the result has the
/// form that `nn-lower-int8` turns into int8 layers; otherwise it is plain arithmetic.
namespace nncc::compose {

/// The result has the type of `zero`. `saturates` is as on `nn.quantize`.
Value quantize(nn::Builder &b, Value real, Value scale, Value zero, bool saturates);
Value dequantize(nn::Builder &b, Value integers, Value scale, Value zero);

} // namespace nncc::compose
