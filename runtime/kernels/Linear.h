#pragma once

#include "runtime/core/Program.h"
#include "runtime/kernels/Window.h"

namespace nncc {

/// The layers with a weight: `conv`, `conv_transpose` and `dense`. Each computes
/// activation(input * weight + bias + residual). A weight is out x (in / groups) x kernel.
struct LinearLayer {
  enum Kind : uint8_t { Convolution, Transposed, Dense };
  enum Input : uint8_t { Data, Weight, Bias, Residual };

  /// Throws unless the call's inputs and attributes are well formed.
  explicit LinearLayer(const Call &call);

  Kind kind;
  int64_t groups = 1;
  /// Of a transposed convolution, it slides over the output, and `padsAfter` is net of
  /// `output_padding`. A dense layer's has no axes.
  Window window;
  Program activation;
  bool hasResidual;
  Shape outputShape;
};

/// Whether `function` may be an activation, with literals for all arguments but its first.
bool isActivation(Function function);

} // namespace nncc
