#pragma once

#include "runtime/core/Program.h"
#include "runtime/kernels/Window.h"

namespace nncc {

/// The layers with a weight: `conv`, `conv_transpose` and `dense`. Each computes
/// activation(input * weight + bias + residual). A weight is out x (in / groups) x kernel.
///
/// In int8, the input is uint8 and the weight int8, and their products are summed exactly. The bias
/// may then have two rows, a multiplier and a shift for each channel. The result, a float32 or the
/// nearest uint8, is activation(sum * multiplier + shift + residual * residualScale) * outputScale
/// + outputZero. Zero points are the compiler's to fold into the shifts.
struct LinearLayer {
  /// The most products in one sum that cannot overflow 32 bits.
  static constexpr int64_t longestIntegerSum = 1 << 16;
  /// `narrow_weight` promises that no weight is larger, so that no instruction set saturates.
  static constexpr int largestNarrowWeight = 64;

  enum Kind : uint8_t { Convolution, Transposed, Dense };
  enum Input : uint8_t { Data, Weight, Bias, Residual };

  /// Throws unless the call's inputs and attributes are well formed.
  explicit LinearLayer(const Call &call);

  /// Whether it is fastest on row-major images: a convolution with too few filters to fill a
  /// vector, whose windows lie side by side.
  bool suitsPlanes() const;

  /// Whether Winograd's method applies. The attribute `winograd` allows it, and its rounding.
  bool suitsWinograd() const {
    return !isInteger && kind == Convolution && groups == 1 && window.kernel == Shape{3, 3} &&
           window.strides == Shape{1, 1} && window.dilations == Shape{1, 1};
  }

  Kind kind;
  /// Whether it has enough channels, and in pairs, to gain from a weight of 16-bit floats.
  bool suitsNarrowWeight;
  int64_t groups = 1;
  /// Of a transposed convolution, it slides over the output, and `padsAfter` is net of
  /// `output_padding`. A dense layer's has no axes.
  Window window;
  Program activation;
  /// The attribute `unbiased` promises that the bias is all zeros, so that it need not be read.
  bool addsBias;
  bool hasResidual, isInteger, hasMultipliers;
  /// What an int8 convolution reads in its padding: its input's zero point.
  float padValue;
  float residualScale, outputScale, outputZero;
  Shape outputShape;
};

/// `conv_weight_gradient`, of an image and of the gradient of a convolution's result. Each weight
/// gets the sum, over the batch and over the gradient's positions, of the gradient times the
/// element that the weight's tap reads there. The gradient's spatial sizes are free.
struct WeightGradient {
  enum Input : uint8_t { Image, Gradient };

  /// Throws unless the call's inputs and attributes are well formed.
  explicit WeightGradient(const Call &call);

  int64_t groups;
  Window window;
  Shape weightShape;
};

/// The order in which `conv_weight_gradient` is fast at storing its result: taps, channels,
/// filters.
Shape weightGradientOrder(size_t rank);

/// Whether `function` may be an activation, with literals for all arguments but its first.
bool isActivation(Function function);

} // namespace nncc
