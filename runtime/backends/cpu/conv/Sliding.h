#pragma once

#include "runtime/backends/cpu/conv/Finish.h"
#include "runtime/backends/cpu/conv/Pack.h"

namespace nncc::cpu::conv {

/// A depthwise convolution on one image, in float or int8, whose square window slides along each
/// row with its weights in registers.
struct SlidingWindow {
  /// Whether there is a kernel for this window.
  static bool suits(const Window &window);

  Axis height, width;
  int64_t channels;
  const void *input;
  /// Taps x `weightStep`.
  const void *weights;
  int64_t weightStep;
  bool isInteger;
  uint8_t padValue;
  /// Of the image's first result.
  int64_t place;
  const Finish &finish;
};

void slide(const SlidingWindow &window, Range rows);

} // namespace nncc::cpu::conv
