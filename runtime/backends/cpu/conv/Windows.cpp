#include "runtime/backends/cpu/conv/Windows.h"

namespace nncc::cpu::conv {

using enum Sweep::AxisName;
constexpr int64_t wordBytes = Product::wordBytes;

/// Makes one long row of a sweep of single pixels that lie evenly apart.
static Sweep flattened(Sweep sweep) {
  auto isPlain = [](const Axis &axis) {
    return axis.taps == 1 && axis.origin == 0 && axis.inputs == axis.outputs && axis.stride == 1;
  };
  Axis &width = sweep.axes[Width];
  auto continuesRow = [&](const Axis &outer) {
    return outer.inputs == 1 || (outer.inputStep == width.inputs * width.inputStep &&
                                 outer.outputStep == width.outputs * width.outputStep);
  };
  for (auto name : {Height, Depth, Batch}) {
    Axis &outer = sweep.axes[name];
    if (!isPlain(width) || !isPlain(outer))
      break;
    if (width.inputs == 1) {
      width.inputStep = outer.inputStep;
      width.outputStep = outer.outputStep;
    } else if (!continuesRow(outer)) {
      break;
    }
    width.inputs = width.outputs *= outer.outputs;
    outer = {};
  }
  return sweep;
}

/// The outputs at which some tap enters or leaves the padding, and both ends.
static Shape bordersOf(const Axis &axis) {
  Shape borders = {0, axis.outputs};
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    Range reading = axis.outputsReading(tap);
    borders.insert(borders.end(), {reading.begin, reading.end});
  }
  std::ranges::sort(borders);
  borders.erase(std::ranges::unique(borders).begin(), borders.end());
  return borders;
}

std::vector<Windows::Stretch> Windows::stretchesOf(const Axis &axis) {
  const Shape borders = bordersOf(axis);
  std::vector<Stretch> stretches;
  for (size_t i = 1; i < borders.size(); ++i)
    stretches.push_back({{borders[i - 1], borders[i]}, axis.tapsInside(borders[i - 1])});
  return stretches;
}

static bool needsStage(const Sweep &sweep, const Layout &input, const BlockedWeight &weight) {
  if (sweep.taps() == 0)
    return false;
  if (weight.isInBfloat())
    return true;
  const bool isInteger = weight.elementBytes == 1;
  if (isInteger && (!hasAdjacentChannels(input) || weight.channels % wordBytes != 0))
    return true;
  if (std::ranges::none_of(sweep.axes, &Axis::readsPadding))
    return false;
  int64_t zones = 1;
  for (auto axis : {Depth, Height, Width})
    zones *= std::ssize(bordersOf(sweep.axes[axis])) - 1;
  // In int8 the padding is not zero. A few planes cost less to copy than their edges do as zones.
  return isInteger || weight.goesByPlanes || zones > Piece::mostZones;
}

Windows::Windows(const Sweep &whole, const LinearLayer &layer, const Layout &input,
                 const BlockedWeight &weight, int64_t panelWords, int64_t pieceBytes)
    : sweep(flattened(whole)), elementBytes(sizeOf(input.type)),
      channelsEachWord(weight.channelsEachWord()) {
  const auto &[batch, planes, height, width] = sweep.axes;
  // Faster products need more rows to repay fetching the weight.
  const int64_t fewestPixels = weight.isInBfloat() ? 224 : 96;
  constexpr int64_t cachedResultBytes = 256 << 10;
  const int64_t pixelBytes = weight.groups * panelWords * wordBytes;
  const int64_t resultBytes = weight.groups * weight.filters * elementBytes;
  const int64_t cached = std::min(pieceBytes / pixelBytes / width.stride / height.stride,
                                  cachedResultBytes / resultBytes);
  piecePixels = std::clamp(cached, fewestPixels, Piece::mostPixels);

  channelStep = (hasAdjacentChannels(input) ? 1 : input.strides[1]) * elementBytes;
  // Each term of a transposed matrix lies in a cache line of its own, and often in the same set.
  const bool isTransposed = layer.kind == LinearLayer::Dense && !layer.isInteger &&
                            !hasAdjacentChannels(input) && weight.blocks > 1;
  if (isTransposed || (weight.isInBfloat() && weight.groups == 1 && sweep.taps() > 0)) {
    Layout part = input;
    part.shape[1] = panelWords * channelsEachWord;
    sourceChannelStep = channelStep;
    readStaged(part, weight, 0);
  } else if (needsStage(sweep, input, weight)) {
    readStaged(input, weight, layer.padValue);
  } else {
    readDirectly();
  }

  // A segment is as long as the order in memory allows.
  const bool hasOneWordEachTap = weight.goesByPlanes || weight.words == 1;
  depthStep = hasOneWordEachTap ? tapSteps[Width] : channelStep * channelsEachWord;
  const bool tapsAdjoin = hasOneWordEachTap || (panelWords == weight.words &&
                                                tapSteps[Width] == weight.words * depthStep);
  auto along = [&](const Axis &axis) {
    bool isOneZone = stage || sweep.taps() == 0;
    return isOneZone ? std::vector<Stretch>{{{0, axis.outputs}, {0, axis.taps}}}
                     : stretchesOf(axis);
  };
  const std::vector<Stretch> down = along(height), across = along(width);
  for (Stretch z : along(planes))
    for (Stretch y : down)
      for (Stretch x : across)
        addZone({z, y, x}, weight, tapsAdjoin && width.tapStep == 1);
}

void Windows::readDirectly() {
  pixelsTogether = sweep.pixels();
  for (auto name : {Batch, Depth, Height, Width}) {
    const Axis &axis = sweep.axes[name];
    windowSteps[name] = axis.stride * axis.inputStep * elementBytes;
    tapSteps[name] = axis.dilation * axis.inputStep * elementBytes;
  }
}

void Windows::readStaged(const Layout &input, const BlockedWeight &weight, uint8_t padByte) {
  const auto &[batch, planes, height, width] = sweep.axes;
  // A piece is some whole rows, or else a part of a long one.
  const bool cutsRows = width.outputs > 2 * piecePixels;
  pixelsTogether = cutsRows ? width.outputs : height.outputs * width.outputs;
  const int64_t rows =
      cutsRows ? 1 : std::min(ceilDiv(piecePixels - 1, width.outputs) + 1, height.outputs);
  stage.emplace(sweep, input, cutsRows ? piecePixels : width.outputs, weight.elementBytes, padByte);

  planeBytes = height.sourcesOf({0, rows}).size() * stage->rowStep;
  // The last group's last word may reach past its pixel, where it meets weights of zero.
  stagedBytes = alignUp(planes.taps * planeBytes + (weight.groups > 1 ? wordBytes : 0));
  channelStep = stage->channelStep;
  windowSteps = {0, 0, height.stride * stage->rowStep, width.stride * stage->pixelStep};
  tapSteps = {0, planeBytes, height.dilation * stage->rowStep, width.dilation * stage->pixelStep};
}

void Windows::addZone(std::array<Stretch, 3> stretches, const BlockedWeight &weight,
                      bool joinsTaps) {
  const auto &[batch, planes, height, width] = sweep.axes;
  const auto [deep, down, across] = stretches;
  Zone &zone = zones.emplace_back();
  zone.pixels = {Range{0, batch.outputs}, deep.outputs, down.outputs, across.outputs};
  zone.tapsTogether = joinsTaps ? across.taps.size() : 1;
  if (!stage)
    zone.firstInput = elementBytes * (planes.source(0, deep.taps.begin) * planes.inputStep +
                                      height.source(0, down.taps.begin) * height.inputStep +
                                      width.source(0, across.taps.begin) * width.inputStep);

  for (int64_t plane = 0; plane < (weight.goesByPlanes ? weight.channels : 1); ++plane)
    for (int64_t z = deep.taps.begin; z < deep.taps.end; ++z)
      for (int64_t y = down.taps.begin; y < down.taps.end; ++y)
        for (int64_t x = across.taps.begin; x < across.taps.end; x += zone.tapsTogether) {
          int64_t input = (z - deep.taps.begin) * tapSteps[Depth] +
                          (y - down.taps.begin) * tapSteps[Height] +
                          (x - across.taps.begin) * tapSteps[Width];
          int64_t tap =
              sweep.firstTap + z * planes.tapStep + y * height.tapStep + x * width.tapStep;
          zone.segments.push_back({plane * channelStep + input, plane * weight.taps + tap});
        }
}

Sweep::Position Windows::writeStage(const std::byte *input, Range pixels, const Stage &copier,
                                    std::byte *staged) const {
  const auto &[batch, planes, height, width] = sweep.axes;
  Sweep::Position first = sweep.positionOf(pixels.begin), last = sweep.positionOf(pixels.end - 1);
  if (first[Height] != last[Height]) {
    first[Width] = 0;
    last[Width] = width.outputs - 1;
  }
  const Range rows = height.sourcesOf({first[Height], last[Height] + 1});
  const Range columns = width.sourcesOf({first[Width], last[Width] + 1});
  const std::byte *image = input + first[Batch] * batch.inputStep * elementBytes;
  for (int64_t z = 0; z < planes.taps; ++z) {
    int64_t plane = planes.source(first[Depth], z);
    copier.write(planes.holds(plane) ? image + plane * planes.inputStep * elementBytes : nullptr,
                 rows, columns, staged + z * planeBytes);
  }
  return first;
}

void Windows::addRows(const Zone &zone, Range pixels, const Sweep::Position &origin,
                      Piece &piece) const {
  const Axis &width = sweep.axes[Width];
  // Windows that hold only padding point nowhere.
  const bool reads = !zone.segments.empty();
  Sweep::Position at = sweep.positionOf(pixels.begin);
  for (int64_t left = pixels.size(); left > 0; sweep.advance(at, Height)) {
    const Range row{at[Width], std::min(at[Width] + left, width.outputs)};
    left -= row.size();
    at[Width] = 0;
    if (!zone.pixels[Depth].contains(at[Depth]) || !zone.pixels[Height].contains(at[Height]))
      continue;
    int64_t input = zone.firstInput;
    for (auto axis : {Batch, Depth, Height, Width})
      input += (at[axis] - origin[axis]) * windowSteps[axis];
    const int64_t place = sweep.outputOffset(at), inputStep = windowSteps[Width],
                  placeStep = width.outputStep;
    const Range own = row.within(zone.pixels[Width]);
    Product::Row *next = piece.rowStorage.data() + piece.rowCount;
    for (int64_t x = own.begin; x < own.end; ++x)
      *next++ = {reads ? input + x * inputStep : 0, place + x * placeStep};
    piece.rowCount += own.size();
  }
}

void Windows::open(const std::byte *input, Range pixels, Range words, std::byte *staged,
                   Piece &piece) const {
  Sweep::Position origin{};
  const int64_t channel = words.begin * channelsEachWord;
  if (sourceChannelStep) {
    origin = writeStage(input + channel * *sourceChannelStep, pixels,
                        stage->withChannels(words.size() * channelsEachWord), staged);
    piece.input = staged;
  } else {
    if (stage)
      origin = writeStage(input, pixels, *stage, staged);
    piece.input = (stage ? staged : input) + channel * channelStep;
  }
  piece.rowCount = piece.runCount = 0;
  for (const Zone &zone : zones) {
    const size_t first = piece.rowCount;
    addRows(zone, pixels, origin, piece);
    if (piece.rowCount > first)
      piece.runStorage[piece.runCount++] = {&zone, piece.rows().subspan(first)};
  }
}

} // namespace nncc::cpu::conv
