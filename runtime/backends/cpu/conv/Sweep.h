#pragma once

#include "runtime/core/Range.h"
#include "runtime/kernels/Linear.h"

namespace nncc::cpu::conv {

/// Calls `visitor(image, own)` on the parts of `whole` that fall in each image of `size` items.
template <typename Visitor>
void forEachImage(Range whole, int64_t size, Visitor &&visitor) {
  for (int64_t image = whole.begin / size; whole.size() > 0 && image * size < whole.end; ++image)
    visitor(image, Range{std::max<int64_t>(whole.begin - image * size, 0),
                         std::min(whole.end - image * size, size)});
}

/// A layer's input or result as batch x channels x spatial, if strides can describe that.
inline std::optional<Layout> asImages(const LinearLayer &layer, const Layout &operand) {
  if (layer.kind != LinearLayer::Dense)
    return operand;
  int64_t channels = operand.shape.back();
  return operand.reshaped(Shape{operand.elements() / channels, channels});
}

inline bool hasAdjacentChannels(const Layout &images) {
  return images.shape[1] == 1 || images.strides[1] == 1;
}

/// How a window moves along one axis. Steps count elements, but `tapStep` counts the weight's taps.
struct Axis {
  int64_t inputs = 1, outputs = 1, taps = 1;
  int64_t stride = 1, dilation = 1, origin = 0;
  int64_t inputStep = 0, outputStep = 0, tapStep = 0;

  /// It may lie in the padding.
  int64_t source(int64_t output, int64_t tap) const {
    return origin + output * stride + tap * dilation;
  }
  bool holds(int64_t source) const { return Range{0, inputs}.contains(source); }
  /// All that the windows of some outputs cover.
  Range sourcesOf(Range some) const {
    return {source(some.begin, 0), source(some.end - 1, taps - 1) + 1};
  }
  bool readsPadding() const {
    Range read = sourcesOf({0, outputs});
    return read.begin < 0 || read.end > inputs;
  }
  /// The outputs for which `tap` reads the input rather than padding.
  Range outputsReading(int64_t tap) const;
  /// The taps of one output's window that read the input.
  Range tapsInside(int64_t output) const {
    Range inside{0, taps};
    while (inside.size() > 0 && !holds(source(output, inside.begin)))
      ++inside.begin;
    while (inside.size() > 0 && !holds(source(output, inside.end - 1)))
      --inside.end;
    return inside;
  }
};

/// One pass of a window over a batch of images, which leaves their channels aside. A pixel is one
/// position of the window, and a row is all pixels that differ only along `Width`.
struct Sweep {
  enum AxisName : uint8_t { Batch, Depth, Height, Width };
  using Position = std::array<int64_t, 4>;

  /// Of a convolution from `input` to `output`. Missing axes get size 1.
  static Sweep of(const Window &window, const Layout &input, const Layout &output);
  /// The sweeps that together write the layer's result. A transposed convolution has one for each
  /// phase of its strides, so that it never multiplies the gaps.
  static std::vector<Sweep> allOf(const LinearLayer &layer, const Layout &input,
                                  const Layout &output);

  int64_t rows() const { return axes[Batch].outputs * axes[Depth].outputs * axes[Height].outputs; }
  int64_t pixels() const { return rows() * axes[Width].outputs; }
  int64_t taps() const { return axes[Depth].taps * axes[Height].taps * axes[Width].taps; }

  Position positionOf(int64_t pixel) const;
  void advance(Position &position, AxisName along = Width) const {
    for (int axis = along; ++position[axis] == axes[axis].outputs && axis > Batch; --axis)
      position[axis] = 0;
  }
  int64_t outputOffset(const Position &position) const {
    int64_t offset = firstOutput;
    for (size_t axis = 0; axis < axes.size(); ++axis)
      offset += position[axis] * axes[axis].outputStep;
    return offset;
  }

  std::array<Axis, 4> axes;
  int64_t firstOutput = 0, firstTap = 0;
};

} // namespace nncc::cpu::conv
