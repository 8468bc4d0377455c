#include "runtime/backends/cpu/conv/Weights.h"

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Tiling.h"
#include "runtime/backends/cpu/conv/Pack.h"

#include <cstring>

namespace nncc::cpu::conv {

constexpr int64_t wordBytes = Product::wordBytes;
/// A panel stays in the second-level cache, and a sum of this length keeps a tile's inputs in the
/// first.
constexpr int64_t panelBytes = 288 << 10, shortSum = 576;

/// With so few filters most lanes would be idle, so each filter's terms fill them instead.
static bool suitsSingleFilters(const Layout &stored, const Layout &input, int64_t filters,
                               int64_t channels) {
  constexpr int64_t mostFilters = 3, fewestChannels = 8;
  bool isInWideBlocks =
      stored.packing && !stored.packing->blockSizes.empty() && stored.packing->blockSizes[0] > 1;
  return input.type == ElementType::F32 && filters <= mostFilters && channels >= fewestChannels &&
         hasAdjacentChannels(input) && !isInWideBlocks;
}

/// The compiler has rounded the constant weights that are to be, and any other is as it is decoded.
static int64_t factorBytesOf(const Call &call, const LinearLayer &layer) {
  const bool rounds =
      TargetScope::current().precision == Precision::Bf16 && layer.suitsNarrowWeight &&
      (!isPackable(call) || call.inputs[LinearLayer::Weight].type == ElementType::BF16);
  return rounds ? sizeof(Bfloat) : sizeOf(call.inputs[LinearLayer::Data].type);
}

BlockedWeight::BlockedWeight(const Call &call, const LinearLayer &layer, const Layout &input)
    : elementBytes(factorBytesOf(call, layer)), groups(layer.groups),
      filters(call.inputs[LinearLayer::Weight].shape[0] / groups),
      channels(input.shape[1] / groups), taps(elementCount(layer.window.kernel)),
      words(ceilDiv(channels * elementBytes, wordBytes)) {
  const Layout &stored = call.inputs[LinearLayer::Weight];
  blockWidth =
      suitsSingleFilters(stored, input, filters, channels) ? 1 : blockWidthOf(stored, filters);
  blocks = ceilDiv(filters, blockWidth);
  bool isPlainConvolution =
      layer.kind == LinearLayer::Convolution && groups == 1 && layer.window.rank() <= 2;
  goesByPlanes = stored.type == ElementType::F32 && !isInBfloat() && !hasAdjacentChannels(input) &&
                 isPlainConvolution && isPackable(call) && taps > 1 && taps * channels <= shortSum;
}

Packing BlockedWeight::packing() const {
  const int64_t line = lineBytes() / elementBytes, block = taps * words * line;
  const int64_t word = goesByPlanes ? taps * line : line, tap = goesByPlanes ? line : words * line;
  Shape sizes = {blockWidth, channelsEachWord()};
  if (groups == 1)
    return {{filters, channels, taps}, {block, word, tap}, {0, 1}, sizes};
  return {{groups, filters, channels, taps}, {blocks * block, block, word, tap}, {1, 2}, sizes};
}

/// Cuts the words evenly, in whole cache lines, so that no sum is longer than `longest`. Sums of
/// bytes stay whole, since only floats can wait in the result.
static int64_t wordsTogether(const BlockedWeight &weight, int64_t longest) {
  if (weight.elementBytes == 1 || weight.goesByPlanes)
    return weight.words;
  constexpr int64_t cacheLine = alignment / wordBytes;
  const int64_t most = std::max<int64_t>(longest / weight.taps, 1);
  const int64_t unit = most >= cacheLine ? cacheLine : 1, units = ceilDiv(weight.words, unit);
  return std::min(ceilDiv(units, ceilDiv(units, most / unit)) * unit, weight.words);
}

namespace {

class PackedWeight final : public WeightDecoder {
public:
  explicit PackedWeight(const BlockedWeight &weight) : weight(weight) {
    panelBlocks = weight.allBlocks();
    panelWords = wordsTogether(weight, panelBytes / weight.lineBytes());
  }

  Panel decode(const std::byte *stored, Range blocks, Range words, std::byte *) const override {
    return {stored + blocks.begin * weight.blockBytes() + words.begin * weight.lineBytes(),
            weight.blockBytes(), (weight.goesByPlanes ? 1 : weight.words) * weight.lineBytes(),
            /*isCold=*/true};
  }

private:
  BlockedWeight weight;
};

/// Rewrites each block in the scratch.
class CopiedWeight : public WeightDecoder {
public:
  explicit CopiedWeight(const BlockedWeight &weight) : weight(weight) {
    panelWords =
        wordsTogether(weight, weight.taps > 1 ? panelBytes / weight.lineBytes() : shortSum);
    const int64_t blockBytes = weight.taps * panelWords * weight.lineBytes();
    panelBlocks = std::clamp<int64_t>(panelBytes / blockBytes, 1, weight.blocks);
    // A block of bfloats is first written as floats, which reach over the next one's place.
    scratchBytes = alignUp((panelBlocks + weight.isInBfloat()) * blockBytes);
  }

  Panel decode(const std::byte *stored, Range blocks, Range words, std::byte *scratch) const final {
    const int64_t tapStep = words.size() * weight.lineBytes(), blockStep = weight.taps * tapStep;
    for (int64_t block = blocks.begin; block < blocks.end; ++block)
      writeBlock(stored, weight.filtersOf(block), words,
                 scratch + (block - blocks.begin) * blockStep);
    return {scratch, blockStep, tapStep, /*isCold=*/false};
  }

protected:
  virtual void writeBlock(const std::byte *stored, Range filters, Range words,
                          std::byte *block) const = 0;

  BlockedWeight weight;
};

/// It is packed as floats would be.
class NarrowFloats final : public CopiedWeight {
public:
  NarrowFloats(const BlockedWeight &weight, ElementType type) : CopiedWeight(weight), type(type) {}

private:
  void writeBlock(const std::byte *stored, Range filters, Range words,
                  std::byte *block) const override {
    const int64_t number = filters.begin / weight.filters * weight.blocks +
                           filters.begin % weight.filters / weight.blockWidth;
    const int64_t count = words.size() * weight.blockWidth;
    for (int64_t tap = 0; tap < weight.taps; ++tap)
      widenWeights(reinterpret_cast<float *>(block) + tap * count, type, stored,
                   ((number * weight.taps + tap) * weight.words + words.begin) * weight.blockWidth,
                   count);
  }

  ElementType type;
};

class StridedFloats final : public CopiedWeight {
public:
  StridedFloats(const BlockedWeight &weight, const Layout &stored)
      : CopiedWeight(weight), filterStep(stored.strides[0]), channelStep(stored.strides[1]),
        taps(tapOffsetsOf(stored)) {}

private:
  void writeBlock(const std::byte *stored, Range filters, Range words,
                  std::byte *block) const override {
    const Range channels{words.begin * weight.channelsEachWord(),
                         words.end * weight.channelsEachWord()};
    const float *first = reinterpret_cast<const float *>(stored) + filters.begin * filterStep +
                         channels.begin * channelStep;
    auto *packed = reinterpret_cast<float *>(block);
    if (weight.blockWidth > 1)
      packFilters({first, filters.size(), filterStep, channels.size(), channelStep, taps}, packed,
                  weight.blockWidth);
    else
      for (size_t tap = 0; tap < taps.size(); ++tap)
        simd::gather(packed + tap * channels.size(), first + taps[tap], channelStep,
                     channels.size());
    if (weight.isInBfloat())
      pairRows(block, packed, weight.blockWidth, weight.taps * channels.size(), weight.blockWidth);
  }

  int64_t filterStep, channelStep;
  Shape taps;
};

class StridedBytes final : public CopiedWeight {
public:
  StridedBytes(const BlockedWeight &weight, const Layout &stored)
      : CopiedWeight(weight), filterStep(stored.strides[0]), channelStep(stored.strides[1]) {}

private:
  void writeBlock(const std::byte *stored, Range filters, Range words,
                  std::byte *block) const override {
    const uint8_t *first = reinterpret_cast<const uint8_t *>(stored) + filters.begin * filterStep;
    for (int64_t word = words.begin; word < words.end; ++word, block += weight.lineBytes()) {
      const int64_t channel = word * wordBytes;
      writeLine(first + channel * channelStep, filters.size(),
                std::min(wordBytes, weight.channels - channel), reinterpret_cast<uint8_t *>(block));
    }
  }

  /// Zeros complete a word that has too few `channels`.
  void writeLine(const uint8_t *from, int64_t filters, int64_t channels, uint8_t *line) const {
    if (channels == wordBytes && filterStep == 1) {
      simd::interleave(line,
                       {from, from + channelStep, from + 2 * channelStep, from + 3 * channelStep},
                       filters);
    } else if (channels == wordBytes && channelStep == 1) {
      for (int64_t filter = 0; filter < filters; ++filter)
        std::memcpy(line + filter * wordBytes, from + filter * filterStep, wordBytes);
    } else {
      for (int64_t filter = 0; filter < filters; ++filter)
        for (int64_t i = 0; i < wordBytes; ++i)
          line[filter * wordBytes + i] =
              i < channels ? from[filter * filterStep + i * channelStep] : 0;
    }
  }

  int64_t filterStep, channelStep;
};

} // namespace

void widenWeights(float *out, ElementType type, const void *stored, int64_t first, int64_t count) {
  if (type == ElementType::F16)
    convertRow(out, static_cast<const Half *>(stored) + first, count);
  else
    convertRow(out, static_cast<const Bfloat *>(stored) + first, count);
}

std::unique_ptr<WeightDecoder> readPacked(const BlockedWeight &weight, ElementType type) {
  if (sizeOf(type) < weight.elementBytes)
    return std::make_unique<NarrowFloats>(weight, type);
  return std::make_unique<PackedWeight>(weight);
}

std::unique_ptr<WeightDecoder> readStrided(const BlockedWeight &weight, const Layout &stored) {
  if (stored.type == ElementType::F32)
    return std::make_unique<StridedFloats>(weight, stored);
  return std::make_unique<StridedBytes>(weight, stored);
}

} // namespace nncc::cpu::conv
