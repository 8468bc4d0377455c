#include "runtime/backends/cpu/conv/Stage.h"

#include "runtime/backends/cpu/Tiling.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/backends/cpu/conv/Product.h"

#include <cstring>

namespace nncc::cpu::conv {

Stage::Stage(const Sweep &sweep, const Layout &image, int64_t windows, int64_t elementBytes,
             uint8_t padByte)
    : height(sweep.axes[Sweep::Height]), width(sweep.axes[Sweep::Width]), channels(image.shape[1]),
      sourceChannelStep(hasAdjacentChannels(image) ? 1 : image.strides[1]),
      sourceBytes(sizeOf(image.type)), elementBytes(elementBytes),
      mostColumns(width.sourcesOf({0, windows}).size()), padByte(padByte) {
  bool keepsPlanes = sourceChannelStep != 1 && elementBytes == Product::wordBytes;
  int64_t allChannels = ceilDiv(channels * elementBytes, Product::wordBytes) * Product::wordBytes;
  channelStep = keepsPlanes ? mostColumns * elementBytes : elementBytes;
  pixelStep = keepsPlanes ? elementBytes : allChannels;
  rowStep = mostColumns * allChannels;
}

void Stage::write(const std::byte *image, Range rows, Range columns, std::byte *staged) const {
  const Range inside = Range{0, width.inputs}.within(columns);
  const int64_t before = (inside.begin - columns.begin) * pixelStep,
                after = (columns.end - inside.end) * pixelStep;
  for (int64_t row = rows.begin; row < rows.end; ++row, staged += rowStep) {
    if (!image || !height.holds(row) || inside.size() == 0) {
      std::memset(staged, padByte, rowStep);
      continue;
    }
    for (std::byte *plane = staged; plane < staged + rowStep; plane += mostColumns * pixelStep) {
      std::memset(plane, padByte, before);
      std::memset(plane + before + inside.size() * pixelStep, padByte, after);
    }
    int64_t first = row * height.inputStep + inside.begin * width.inputStep;
    if (sourceBytes == elementBytes)
      writeRow(image + first * sourceBytes, inside.size(), staged + before);
    else
      roundRow(reinterpret_cast<const float *>(image) + first, inside.size(), staged + before);
  }
}

void Stage::roundRow(const float *from, int64_t count, std::byte *to) const {
  if (sourceChannelStep == 1 && width.inputStep == channels && pixelStep == channels * elementBytes)
    return narrowRow(to, from, count * channels);
  if (sourceChannelStep == 1) {
    for (int64_t pixel = 0; pixel < count; ++pixel)
      narrowRow(to + pixel * pixelStep, from + pixel * width.inputStep, channels);
    return;
  }
  // Channels that lie apart are gathered a square at a time.
  constexpr int64_t side = 64;
  std::array<float, side * side> square;
  forEachPart({0, channels}, side, [&](Range some) {
    forEachPart({0, count}, side, [&](Range pixels) {
      moveTile(square.data(), side, 1,
               from + pixels.begin * width.inputStep + some.begin * sourceChannelStep,
               width.inputStep, sourceChannelStep, {pixels.size(), some.size()});
      for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel)
        narrowRow(to + pixel * pixelStep + some.begin * elementBytes,
                  &square[(pixel - pixels.begin) * side], some.size());
    });
  });
}

void Stage::writeRow(const std::byte *from, int64_t count, std::byte *to) const {
  const int64_t sourceStep = width.inputStep * elementBytes;
  if (sourceChannelStep == 1 && sourceStep == pixelStep && pixelStep == channels * elementBytes) {
    std::memcpy(to, from, count * pixelStep);
  } else if (channelStep != elementBytes) {
    for (int64_t channel = 0; channel < channels; ++channel)
      simd::gather(reinterpret_cast<float *>(to + channel * channelStep),
                   reinterpret_cast<const float *>(from) + channel * sourceChannelStep,
                   width.inputStep, count);
  } else if (sourceStep == 1 && channels <= Product::wordBytes) {
    // Spare channels meet weights of zero, so any values will do for them.
    std::array<const uint8_t *, 4> planes;
    for (int64_t channel = 0; channel < std::ssize(planes); ++channel)
      planes[channel] = reinterpret_cast<const uint8_t *>(from) +
                        std::min(channel, channels - 1) * sourceChannelStep;
    simd::interleave(reinterpret_cast<uint8_t *>(to), planes, count);
  } else if (sourceChannelStep == 1) {
    for (int64_t pixel = 0; pixel < count; ++pixel)
      std::memcpy(to + pixel * pixelStep, from + pixel * sourceStep, channels * elementBytes);
  } else {
    for (int64_t channel = 0; channel < channels; ++channel)
      for (int64_t pixel = 0; pixel < count; ++pixel)
        to[pixel * pixelStep + channel] = from[pixel * sourceStep + channel * sourceChannelStep];
  }
}

} // namespace nncc::cpu::conv
