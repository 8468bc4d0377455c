#pragma once

#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Sweep.h"

#include <memory>

namespace nncc::cpu::conv {

/// How products read a weight: blocks x taps x words x filters, with the channels of a word
/// innermost. For a few floats that lie in planes, words come before taps.
struct BlockedWeight {
  BlockedWeight(const Call &call, const LinearLayer &layer, const Layout &input);

  Packing packing() const;
  int64_t allBlocks() const { return groups * blocks; }
  /// Both count across groups.
  Range filtersOf(int64_t block) const {
    int64_t first = block / blocks * filters, begin = first + block % blocks * blockWidth;
    return {begin, std::min(begin + blockWidth, first + filters)};
  }
  /// Of one word for each of a block's filters.
  int64_t lineBytes() const { return blockWidth * Product::wordBytes; }
  int64_t blockBytes() const { return taps * words * lineBytes(); }

  bool isInBfloat() const { return elementBytes == sizeof(Bfloat); }
  int64_t channelsEachWord() const { return Product::wordBytes / elementBytes; }

  /// `elementBytes` is of the factors as they are multiplied. `filters`, `channels`, `words` and
  /// `blocks` are those of one group.
  int64_t elementBytes, groups, filters, channels, taps, words, blockWidth, blocks;
  bool goesByPlanes;
};

/// Some words of some blocks, ready to multiply. Steps count bytes.
struct Panel {
  const std::byte *first;
  int64_t blockStep, tapStep;
  /// Whether it has yet to come from memory.
  bool isCold;
};

/// Turns a weight, however it is stored, into panels that fit the cache. A new way to store weights
/// is a new decoder: the products do not change.
class WeightDecoder {
public:
  virtual ~WeightDecoder() = default;

  /// At most `panelBlocks` and `panelWords`. The panel may lie in `scratch`.
  virtual Panel decode(const std::byte *stored, Range blocks, Range words,
                       std::byte *scratch) const = 0;

  int64_t panelBlocks = 0, panelWords = 0, scratchBytes = 0;
};

/// Writes some elements of a weight of 16-bit floats as float32.
void widenWeights(float *out, ElementType type, const void *stored, int64_t first, int64_t count);

/// For a weight that is, or will be, packed ahead as `weight` describes.
std::unique_ptr<WeightDecoder> readPacked(const BlockedWeight &weight, ElementType type);
/// For one in any strides, such as an activation or a transposed weight. In int8 it has one tap.
std::unique_ptr<WeightDecoder> readStrided(const BlockedWeight &weight, const Layout &stored);

} // namespace nncc::cpu::conv
