#pragma once

#include "runtime/backends/cpu/conv/Sweep.h"

namespace nncc::cpu::conv {

/// Copies a few rows of an image into the form that a `Product` reads: with their padding written
/// out, and in int8 with whole words of channels.
class Stage {
public:
  /// `sweep` is of a convolution on `image`. A volume is copied a plane at a time.
  Stage(const Sweep &sweep, const Layout &image, uint8_t padByte);

  /// `rows` may reach into the padding. A null image is all padding.
  void write(const std::byte *image, Range rows, std::byte *staged) const;

  /// Of the copy, in bytes. Floats whose channels lie apart keep them so.
  int64_t channelStep, pixelStep, rowStep;

private:
  void writeRow(const std::byte *from, std::byte *to) const;

  Axis height, width;
  int64_t channels, sourceChannelStep, elementBytes;
  /// The columns of the copy, and those of them that are not padding.
  int64_t columns;
  Range inside;
  uint8_t padByte;
};

} // namespace nncc::cpu::conv
