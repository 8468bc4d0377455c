#pragma once

#include "runtime/backends/cuda/work/Tensor.h"
#include "runtime/core/Scalar.h"

namespace nncc::cuda {

/// A window that slides over `inputs` and has `outputs` positions. Images here have five axes:
/// batch, channels, depth, height and width.
struct Geometry {
  using Triple = std::array<int64_t, 3>;

  /// The element of images of these sizes that a thread stands for. Channels run fastest.
  static NNCC_PORTABLE Position locate(int64_t thread, int64_t channels, const Triple &sizes) {
    Position position{};
    position[1] = takeDigit(thread, channels);
    for (int axis = 2; axis >= 0; --axis)
      position[axis + 2] = takeDigit(thread, sizes[axis]);
    position[0] = thread;
    return position;
  }

  NNCC_PORTABLE int64_t taps() const { return kernel[0] * kernel[1] * kernel[2]; }

  /// Moves `position` from an output to the input that a tap reads. Says whether that is inside.
  NNCC_PORTABLE bool toSource(Position &position, int64_t tap) const {
    bool isInside = true;
    for (int axis = 2; axis >= 0; --axis) {
      int64_t &at = position[axis + 2];
      at = at * strides[axis] - pads[axis] + takeDigit(tap, kernel[axis]) * dilations[axis];
      isInside &= at >= 0 && at < inputs[axis];
    }
    return isInside;
  }

  /// Moves `position` from an input to the output that reads it with a tap, if there is one.
  NNCC_PORTABLE bool toReader(Position &position, int64_t tap) const {
    for (int axis = 2; axis >= 0; --axis) {
      int64_t &at = position[axis + 2];
      at += pads[axis] - takeDigit(tap, kernel[axis]) * dilations[axis];
      if (at < 0 || takeDigit(at, strides[axis]) != 0 || at >= outputs[axis])
        return false;
    }
    return true;
  }

  Triple inputs, outputs, kernel, strides, dilations, pads;
};

struct Pooling {
  NNCC_PORTABLE int64_t divisor(const Position &output) const {
    int64_t product = 1;
    for (int axis = 0; axis < 3; ++axis) {
      int64_t count = 0, at = output[axis + 2] * window.strides[axis] - window.pads[axis];
      for (int64_t tap = 0; tap < window.kernel[axis]; ++tap, at += window.dilations[axis])
        count += at >= -countedBefore[axis] && at < window.inputs[axis] + countedAfter[axis];
      product *= count;
    }
    return product;
  }

  Geometry window;
  Geometry::Triple countedBefore, countedAfter;
  int64_t channels;
  bool isAverage;
};

/// A thread for each result. The tensor of chosen taps may be absent.
struct PoolWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, input, taps] = tensors;
    const Position position = Geometry::locate(thread, pooling.channels, pooling.window.outputs);
    double sum = 0;
    float largest = std::numeric_limits<float>::lowest();
    int64_t chosen = -1;
    for (int64_t tap = 0; tap < pooling.window.taps(); ++tap)
      if (Position source = position; pooling.window.toSource(source, tap)) {
        float value = input.get(input.offsetOf(source));
        sum += value - inputZero;
        if (chosen < 0 || !(value <= largest || std::isnan(largest))) {
          largest = value;
          chosen = tap;
        }
      }
    storeNearest(output.type, output.data, output.offsetOf(position),
                 pooling.isAverage ? sum / pooling.divisor(position) * outputScale + outputZero : largest);
    if (taps.data)
      taps.set(taps.offsetOf(position), std::max<int64_t>(chosen, 0));
  }

  std::array<Tensor, 3> tensors;
  Pooling pooling;
  float inputZero, outputScale, outputZero;
};

/// A thread for each element of the pooled input, which gathers from the windows over it.
struct PoolGradientWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, gradient, taps] = tensors;
    const Position position = Geometry::locate(thread, pooling.channels, pooling.window.inputs);
    float sum = 0;
    for (int64_t tap = 0; tap < pooling.window.taps(); ++tap)
      if (Position reader = position; pooling.window.toReader(reader, tap)) {
        if (pooling.isAverage)
          sum += gradient.at(gradient.offsetOf(reader)) / pooling.divisor(reader);
        else if (taps.get<int64_t>(taps.offsetOf(reader)) == tap)
          sum += gradient.at(gradient.offsetOf(reader));
      }
    output.at(output.offsetOf(position)) = sum;
  }

  std::array<Tensor, 3> tensors;
  Pooling pooling;
};

} // namespace nncc::cuda
