#pragma once

#include "dialects/nn/Builder.h"

/// Network layers that both importers compose from `nn` primitives. Images are N x C x spatial.
namespace nncc::compose {

using nn::Builder;

struct Sliding {
  /// One for each spatial axis. `pads` has those before, and then those after.
  Shape strides, dilations;
  Sizes pads;
};

/// The weight is out x (in / groups) x kernel. A null bias stands for zeros.
Value convolution(Builder &b, Value input, Value weight, Value bias, const Sliding &sliding,
                  int64_t groups);
/// The weight is in x (out / groups) x kernel, as both formats store it.
Value transposedConvolution(Builder &b, Value input, Value weight, Value bias, Sliding sliding,
                            const Shape &outputPadding, int64_t groups);

struct Pooling {
  Shape kernel;
  Sliding sliding;
  /// For each spatial axis, how far the last window reaches beyond the padding.
  Sizes overhang;
  bool roundsUp = false;
};
Value maxPool(Builder &b, Value input, const Pooling &pooling);
Value averagePool(Builder &b, Value input, const Pooling &pooling, bool countPadding);
Value sumPool(Builder &b, Value input, const Pooling &pooling);
Value adaptiveAveragePool(Builder &b, Value input, const Shape &sizes);

/// Throws unless each statistic has one value for each position along `axis`, which it resolves.
int64_t checkStatistics(Value input, ValueRange statistics, int64_t axis);
Value batchNorm(Builder &b, Value input, Value scale, Value bias, Value mean, Value variance,
                int64_t axis, float epsilon);
/// Normalizes each of `groups` sets of channels in each image, with no scale or bias.
Value groupNorm(Builder &b, Value input, int64_t groups, float epsilon);
/// input * scale + bias, where both are vectors along `axis`.
Value scaleAndShift(Builder &b, Value input, Value scale, Value bias, int64_t axis);
/// input * (bias + alpha / size * the sum of squares over `size` channels) ^ -beta.
Value localResponseNorm(Builder &b, Value input, int64_t size, float alpha, float beta, float bias);

Value selu(Builder &b, Value input, float alpha = 1.6732632f, float gamma = 1.050701f);
Value softsign(Builder &b, Value input);

struct RoiAlign {
  Shape bins;
  float scale;
  /// Along each axis of a bin; 0 adapts to its size.
  int64_t samples;
  bool isAligned, takesLargest;
};
Value roiAlign(Builder &b, Value images, Value boxes, Value imageNumbers, const RoiAlign &options);

} // namespace nncc::compose
