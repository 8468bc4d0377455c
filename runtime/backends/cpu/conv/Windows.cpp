#include "runtime/backends/cpu/conv/Windows.h"

#include "runtime/backends/cpu/conv/Pack.h"

namespace nncc::cpu::conv {

using enum Sweep::AxisName;
constexpr int64_t wordBytes = Product::wordBytes;

BlockedWeight::BlockedWeight(const Call &call, const LinearLayer &layer, const Layout &input)
    : elementBytes(sizeOf(input.type)), groups(layer.groups),
      filters(call.inputs[LinearLayer::Weight].shape[0] / groups),
      channels(input.shape[1] / groups), taps(elementCount(layer.window.kernel)),
      words(ceilDiv(channels * elementBytes, wordBytes)),
      blockWidth(blockWidthOf(call.inputs[LinearLayer::Weight], filters)),
      blocks(ceilDiv(filters, blockWidth)), blockBytes(taps * words * blockWidth * wordBytes),
      goesByPlanes(!layer.isInteger && !hasAdjacentChannels(input)) {}

Packing BlockedWeight::packing() const {
  int64_t block = blockBytes / elementBytes, word = offsetOf(0, 1) / elementBytes,
          tap = offsetOf(1, 0) / elementBytes;
  Shape sizes = {blockWidth, wordBytes / elementBytes};
  if (groups == 1)
    return {{filters, channels, taps}, {block, word, tap}, {0, 1}, sizes};
  return {{groups, filters, channels, taps}, {blocks * block, block, word, tap}, {1, 2}, sizes};
}

/// Makes one long row of a sweep of single pixels that lie evenly apart.
static Sweep flattened(Sweep sweep) {
  auto isPlain = [](const Axis &axis) {
    return axis.taps == 1 && axis.origin == 0 && axis.inputs == axis.outputs && axis.stride == 1;
  };
  Axis &width = sweep.axes[Width];
  for (auto name : {Height, Depth, Batch}) {
    Axis &outer = sweep.axes[name];
    if (!isPlain(width) || !isPlain(outer))
      break;
    if (width.inputs == 1) {
      width.inputStep = outer.inputStep;
      width.outputStep = outer.outputStep;
    } else if (outer.inputs > 1 && outer.inputStep != width.inputs * width.inputStep) {
      break;
    }
    width.inputs = width.outputs *= outer.outputs;
    outer = {};
  }
  return sweep;
}

Windows::Windows(const Sweep &whole, const LinearLayer &layer, const Layout &input,
                 const BlockedWeight &weight, int64_t pieceBytes)
    : sweep(whole), elementBytes(weight.elementBytes) {
  bool lacksWords =
      layer.isInteger && (!hasAdjacentChannels(input) || weight.channels % wordBytes != 0);
  if (sweep.taps() > 0 && (lacksWords || std::ranges::any_of(sweep.axes, &Axis::readsPadding)))
    stage.emplace(sweep, input, layer.padValue);
  else if (layer.kind != LinearLayer::Transposed)
    sweep = flattened(sweep);

  const auto &[batch, planes, height, width] = sweep.axes;
  constexpr int64_t fewestPixels = 96;
  int64_t pixelBytes = weight.groups * weight.words * wordBytes;
  piecePixels = std::max(pieceBytes / pixelBytes / width.stride / height.stride, fewestPixels);
  Steps steps = stage ? reserveStage(weight)
                      : Steps{input.strides[1] * elementBytes, width.inputStep * elementBytes,
                              height.inputStep * elementBytes,
                              planes.dilation * planes.inputStep * elementBytes};
  pixelStep = width.stride * steps.column;
  rowStep = height.stride * steps.row;
  findSegments(weight, steps);
}

Windows::Steps Windows::reserveStage(const BlockedWeight &weight) {
  const auto &[batch, planes, height, width] = sweep.axes;
  int64_t rows = std::min(ceilDiv(piecePixels - 1, width.outputs) + 1, height.outputs);
  planeBytes = height.sourcesOf({0, rows}).size() * stage->rowStep;
  // The last group's last word may reach past its pixel, where it meets weights of zero.
  stagedBytes = alignUp(planes.taps * planeBytes + (weight.groups > 1 ? wordBytes : 0));
  return {stage->channelStep, stage->pixelStep, stage->rowStep, planeBytes};
}

/// Each is as long as the order in memory allows.
void Windows::findSegments(const BlockedWeight &weight, Steps steps) {
  const auto &[batch, planes, height, width] = sweep.axes;
  const int64_t wordsTogether = weight.goesByPlanes ? 1 : weight.words;
  bool tapsAdjoin =
      width.dilation * steps.column == wordsTogether * wordBytes && width.tapStep == 1;
  const int64_t tapsTogether = tapsAdjoin ? width.taps : 1;
  depth = wordsTogether * tapsTogether;
  for (int64_t word = 0; word < weight.words; word += wordsTogether)
    for (int64_t z = 0; z < planes.taps; ++z)
      for (int64_t y = 0; y < height.taps; ++y)
        for (int64_t x = 0; x < width.taps; x += tapsTogether) {
          int64_t tap =
              sweep.firstTap + z * planes.tapStep + y * height.tapStep + x * width.tapStep;
          int64_t input = word * steps.channel + z * steps.tapInDepth +
                          y * height.dilation * steps.row + x * width.dilation * steps.column;
          segments.push_back({input, weight.offsetOf(tap, word)});
        }
}

const std::byte *Windows::open(const std::byte *input, const Sweep::Position &position, Range rows,
                               std::byte *staged) const {
  const auto &[batch, planes, height, width] = sweep.axes;
  const std::byte *image = input + position[Batch] * batch.inputStep * elementBytes;
  if (!stage) {
    int64_t first = planes.source(position[Depth], 0) * planes.inputStep +
                    height.source(rows.begin, 0) * height.inputStep +
                    width.origin * width.inputStep;
    return segments.empty() ? image : image + first * elementBytes;
  }
  for (int64_t z = 0; z < planes.taps; ++z) {
    int64_t plane = planes.source(position[Depth], z);
    stage->write(planes.holds(plane) ? image + plane * planes.inputStep * elementBytes : nullptr,
                 height.sourcesOf(rows), staged + z * planeBytes);
  }
  return staged;
}

} // namespace nncc::cpu::conv
