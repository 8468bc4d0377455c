#pragma once

#include "runtime/backends/cpu/conv/Sweep.h"

namespace nncc::cpu::conv {

/// Copies a few rows of an image into the form that a `Product` reads: with their padding written
/// out, in int8 with whole words of channels, and rounded if it multiplies bfloat16.
class Stage {
public:
  /// `sweep` is of a convolution on `image`. A row of the copy holds up to so many `windows`, and a
  /// volume is copied a plane at a time.
  Stage(const Sweep &sweep, const Layout &image, int64_t windows, int64_t elementBytes,
        uint8_t padByte);

  /// `rows` and `columns` may reach into the padding. A null image is all padding.
  void write(const std::byte *image, Range rows, Range columns, std::byte *staged) const;
  /// The same for an image with fewer channels.
  Stage withChannels(int64_t count) const {
    Stage fewer = *this;
    fewer.channels = count;
    return fewer;
  }

  /// Of the copy, in bytes. Floats whose channels lie apart keep them so.
  int64_t channelStep, pixelStep, rowStep;

private:
  void writeRow(const std::byte *from, int64_t count, std::byte *to) const;
  void roundRow(const float *from, int64_t count, std::byte *to) const;

  Axis height, width;
  int64_t channels, sourceChannelStep, sourceBytes, elementBytes;
  int64_t mostColumns;
  uint8_t padByte;
};

} // namespace nncc::cpu::conv
