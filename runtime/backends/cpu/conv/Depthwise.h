#pragma once

#include "runtime/backends/cpu/conv/Finish.h"
#include "runtime/backends/cpu/conv/Pack.h"

/// Convolutions with one filter for each channel, whose weights are taps x channels. Channels lie
/// together. Both kernels work on some rows of a sweep, on this thread, and read only what those
/// rows' windows cover.
namespace nncc::cpu::conv {

inline bool isDepthwise(int64_t groups, const Layout &input, const Layout &output) {
  return groups > 1 && input.shape[1] == groups && output.shape[1] == groups &&
         hasAdjacentChannels(input) && hasAdjacentChannels(output);
}

/// Taps x channels, with room for whole vectors of those.
inline Packing depthwisePacking(const LinearLayer &layer) {
  int64_t width = alignUp(layer.groups * sizeof(float)) / sizeof(float);
  return {{layer.groups, elementCount(layer.window.kernel)}, {0, width}, {0}, {width}};
}

void convolveDepthwise(const Sweep &sweep, Range rows, int64_t channels, const float *input,
                       Rows<const float> weights, const Finish &finish,
                       const Activation &activation);

/// Adds to `sums` the products of `gradient`, which is the sweep's output, with what each tap
/// reads.
void addDepthwiseGradient(const Sweep &sweep, Range rows, int64_t channels, const float *input,
                          const float *gradient, Rows<float> sums);

} // namespace nncc::cpu::conv
