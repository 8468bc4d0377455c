#pragma once

#include <cstdint>

namespace nncc::cpu::simd {

/// Some windows of one size along a row of a channels-last image. None is empty, and steps count
/// elements.
struct Windows {
  int64_t count, step;
  int64_t rows, rowStep, columns, columnStep;
  int64_t channels;
};

/// Writes each window's largest pixel, channel by channel.
void takeMaxima(float *out, const float *corner, const Windows &windows);
void takeMaxima(uint8_t *out, const uint8_t *corner, const Windows &windows);

} // namespace nncc::cpu::simd
