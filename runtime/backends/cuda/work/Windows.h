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

  /// Calls `visit(tap, offset, isInside)` for each tap of an output's window over `input`.
  template <typename Visit>
  NNCC_PORTABLE void forEachTap(const Position &output, const Tensor &input, Visit visit) const {
    const int64_t image = output[0] * input.strides[0] + output[1] * input.strides[1];
    auto along = [&](int axis, int64_t offset, bool isInside, auto inner) {
      int64_t at = output[axis + 2] * strides[axis] - pads[axis];
      for (int left = kernel[axis]; left > 0; --left, at += dilations[axis])
        inner(offset + at * input.strides[axis + 2],
              isInside && static_cast<uint64_t>(at) < static_cast<uint64_t>(inputs[axis]));
    };
    int64_t tap = 0;
    along(0, image, true, [&](int64_t plane, bool hasPlane) {
      along(1, plane, hasPlane, [&](int64_t row, bool hasRow) {
        along(2, row, hasRow,
              [&](int64_t offset, bool isInside) { visit(tap++, offset, isInside); });
      });
    });
  }

  /// Calls `visit(tap, output)` for each output whose window covers an input, in the order of the
  /// taps.
  template <typename Visit>
  NNCC_PORTABLE void forEachReader(Position position, Visit visit) const {
    const Position input = position;
    auto along = [&](int axis, int64_t outerTap, auto inner) {
      for (int tap = 0; tap < kernel[axis]; ++tap) {
        int64_t at = input[axis + 2] + pads[axis] - tap * dilations[axis];
        bool isOnGrid = at >= 0 && takeDigit(at, strides[axis]) == 0;
        position[axis + 2] = at;
        if (isOnGrid && at < outputs[axis])
          inner(outerTap * kernel[axis] + tap);
      }
    };
    along(0, 0, [&](int64_t plane) {
      along(1, plane,
            [&](int64_t row) { along(2, row, [&](int64_t tap) { visit(tap, position); }); });
    });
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

  bool operator==(const Geometry &) const = default;

  Triple inputs, outputs, kernel, strides, dilations, pads;
};

struct Pooling {
  NNCC_PORTABLE int64_t divisor(const Position &output) const {
    int64_t product = 1;
    for (int axis = 0; axis < 3; ++axis) {
      int64_t count = 0, at = output[axis + 2] * window.strides[axis] - window.pads[axis];
      for (int64_t tap = 0; tap < window.kernel[axis]; ++tap, at += window.dilations[axis])
        count += at >= -countedBefore[axis] && at < window.inputs[axis] + countedAfter[axis];
      product *= std::max<int64_t>(count, 1);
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
    const Tensor &output = tensors[0], &input = tensors[1], &taps = tensors[2];
    const Position position = Geometry::locate(thread, pooling.channels, pooling.window.outputs);
    double sum = 0;
    float largest = std::numeric_limits<float>::lowest();
    int64_t chosen = -1;
    pooling.window.forEachTap(position, input, [&](int64_t tap, int64_t offset, bool isInside) {
      if (!isInside)
        return;
      float value = input.type == ElementType::F32 ? input.at(offset) : input.get(offset);
      sum += value - inputZero;
      if (chosen < 0 || value > largest || (std::isnan(value) && !std::isnan(largest))) {
        largest = value;
        chosen = tap;
      }
    });
    storeNearest(output.type, output.data, output.offsetOf(position),
                 pooling.isAverage ? sum / pooling.divisor(position) * outputScale + outputZero
                                   : largest);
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
    const Tensor &output = tensors[0], &gradient = tensors[1], &taps = tensors[2];
    const Position position = Geometry::locate(thread, pooling.channels, pooling.window.inputs);
    float sum = 0;
    pooling.window.forEachReader(position, [&](int64_t tap, const Position &reader) {
      if (pooling.isAverage)
        sum += gradient.real(gradient.offsetOf(reader)) / pooling.divisor(reader);
      else if (taps.get<int64_t>(taps.offsetOf(reader)) == tap)
        sum += gradient.real(gradient.offsetOf(reader));
    });
    output.setReal(output.offsetOf(position), sum);
  }

  std::array<Tensor, 3> tensors;
  Pooling pooling;
};

} // namespace nncc::cuda
