#pragma once

#include "compiler/import/Layers.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

/// The spatial sizes of a convolution's weight, which `kernel_shape` must agree with.
Shape readKernel(Node &node, Value weight);
/// `strides`, `dilations` and `pads`, with `auto_pad` applied.
compose::Sliding readSliding(Node &node, Value input, const Shape &kernel);
/// Where in the flattened input each window's largest element lies.
Value placesOfMaxima(Builder &b, Value input, const compose::Pooling &pooling, bool isColumnMajor);

} // namespace nncc::onnx
