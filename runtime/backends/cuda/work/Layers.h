#pragma once

#include "runtime/backends/cuda/work/Windows.h"

namespace nncc::cuda {

/// What a layer does with a sum; see `LinearLayer`. Its kernels' first three tensors are the
/// result, the bias, and the residual or none.
struct Epilogue {
  NNCC_PORTABLE void finish(double sum, const Tensor *tensors, const Position &position) const {
    const Tensor &output = tensors[0], &bias = tensors[1], &residual = tensors[2];
    int64_t own = position[1] * bias.strides[0];
    // In double, as the reference kernel does, since a byte that rounds the other way spreads.
    sum = hasMultipliers ? sum * bias.real(own) + bias.real(own + bias.step) : sum + bias.real(own);
    if (residual.data)
      sum += residual.get<double>(residual.offsetOf(position)) * residualScale;
    float value = scalar::apply(activation, static_cast<float>(sum), literals[0], literals[1]);
    storeNearest(output.type, output.data, output.offsetOf(position),
                 value * outputScale + outputZero);
  }

  /// The result's.
  int64_t filters;
  Geometry::Triple sizes;
  bool hasMultipliers;
  Function activation;
  std::array<float, 2> literals;
  float residualScale, outputScale, outputZero;
};

/// Any layer with a weight, with a thread for each result. It is for what the libraries refuse. The
/// weight's axes are group, filter, channel and tap.
template <typename Input, typename Weight>
struct LayerWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const Tensor &input = tensors[3], &weight = tensors[4];
    const Position position = Geometry::locate(thread, epilogue.filters, epilogue.sizes);
    int64_t group = position[1], filter = takeDigit(group, filtersInGroup);
    std::conditional_t<std::is_integral_v<Input>, int32_t, float> sum = 0;
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      Position source = position;
      source[1] = group * channelsInGroup;
      bool isInside = isTransposed ? window.toReader(source, tap) : window.toSource(source, tap);
      int64_t x = input.offsetOf(source), w = weight.offsetOf({group, filter, 0, tap});
      for (int64_t k = 0; k < channelsInGroup && (isInside || padValue != 0); ++k)
        sum += (isInside ? input.factor<Input>(x + k * input.strides[1]) : padValue) *
               weight.factor<Weight>(w + k * weight.strides[2]);
    }
    epilogue.finish(sum, tensors.data(), position);
  }

  std::array<Tensor, 5> tensors;
  Epilogue epilogue;
  Geometry window;
  int64_t filtersInGroup, channelsInGroup;
  bool isTransposed;
  Input padValue;
};

/// A convolution with one channel for each filter, whose weight is group x 1 x 1 x tap.
template <typename Input, typename Weight>
struct DepthwiseWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const Tensor &input = tensors[3], &weight = tensors[4];
    const Position position = Geometry::locate(thread, epilogue.filters, epilogue.sizes);
    const int64_t taps = position[1] * weight.strides[0];
    std::conditional_t<std::is_integral_v<Input>, int32_t, float> sum = 0;
    window.forEachTap(position, input, [&](int64_t tap, int64_t offset, bool isInside) {
      if (isInside || padValue != 0)
        sum += (isInside ? input.factor<Input>(offset) : padValue) *
               weight.factor<Weight>(taps + tap * weight.strides[3]);
    });
    epilogue.finish(sum, tensors.data(), position);
  }

  std::array<Tensor, 5> tensors;
  Epilogue epilogue;
  Geometry window;
  Input padValue;
};

/// Finishes the integer sums of a matrix of `PatchWork`'s, which are the fourth tensor, from the
/// result `first` on.
struct EpilogueWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const Tensor &sums = tensors[3];
    const Position position = Geometry::locate(first + thread, epilogue.filters, epilogue.sizes);
    epilogue.finish(sums.at<int32_t>(epilogue.filters + thread) +
                        int64_t{128} * sums.at<int32_t>(position[1]),
                    tensors.data(), position);
  }

  std::array<Tensor, 4> tensors;
  Epilogue epilogue;
  int64_t first;
};

/// Writes the windows of an int8 convolution, from pixel `first` on, as the rows of a matrix, with
/// a thread for each four channels. cuBLASLt multiplies signed bytes only, so each is less 128. A
/// first row of ones gives each filter's total, with which that is made up for.
struct PatchWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[patches, input] = tensors;
    int64_t row = thread, word = takeDigit(row, words), tap = takeDigit(row, window.taps());
    uint32_t bytes = 0x01010101;
    if (row > 0) {
      Position source = Geometry::locate(first + row - 1, 1, window.outputs);
      bool isInside = window.toSource(source, tap);
      bytes = 0x80808080;
      for (int64_t i = 0, channel = 4 * word; i < 4 && channel < channels; ++i, ++channel)
        bytes ^=
            uint32_t{isInside
                         ? input.at<uint8_t>(input.offsetOf(source) + channel * input.strides[1])
                         : padValue}
            << 8 * i;
    }
    patches.at<uint32_t>(thread) = bytes;
  }

  std::array<Tensor, 2> tensors;
  Geometry window;
  int64_t first, channels, words;
  uint8_t padValue;
};

/// A thread for each weight, which has five axes. It is for what cuDNN refuses.
struct WeightGradientWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, image, gradient] = tensors;
    int64_t filter = takeDigit(thread, filters), channel = takeDigit(thread, channelsInGroup),
            tap = thread;
    double sum = 0;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      Position position = Geometry::locate(pixel, 1, window.outputs), source = position;
      position[1] = filter;
      source[1] = filter / filtersInGroup * channelsInGroup + channel;
      if (window.toSource(source, tap))
        sum +=
            double{image.real(image.offsetOf(source))} * gradient.real(gradient.offsetOf(position));
    }
    Position place = Geometry::locate(tap, 1, window.kernel);
    place[0] = filter;
    place[1] = channel;
    output.setReal(output.offsetOf(place), sum);
  }

  std::array<Tensor, 3> tensors;
  Geometry window;
  int64_t filters, filtersInGroup, channelsInGroup, pixels;
};

/// A thread for each result, with the sum along each operand's `step`.
struct MatmulWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, left, right] = tensors;
    Position position = grid.at(thread);
    int64_t x = left.offsetOf(position), y = right.offsetOf(position);
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += (left.get<double>(x + k * left.step) - zero) * right.get<double>(y + k * right.step);
    output.setReal(output.offsetOf(position), sum * scale);
  }

  std::array<Tensor, 3> tensors;
  Grid grid;
  int64_t depth;
  float zero, scale;
};

} // namespace nncc::cuda
