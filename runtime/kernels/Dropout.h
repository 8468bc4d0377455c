#pragma once

#include "runtime/core/Portable.h"

namespace nncc {

struct Buffers;
struct Call;

/// One run of `dropout`. It decides by hashing, so elements may be taken in any order, and the
/// backward pass can decide again instead of storing a mask.
class Dropout {
public:
  Dropout(const Call &call, const Buffers &buffers);
  NNCC_PORTABLE Dropout(int64_t seed, int64_t stream, float probability)
      : threshold(std::lround(probability * (1 << drawBits))),
        scale(probability < 1 ? 1 / (1 - probability) : 0) {
    uint64_t key = splitMix64(splitMix64(seed) + stream);
    keys[0] = key;
    keys[1] = key >> 32;
  }

  /// What becomes of the element whose row-major position has these two halves. It has no branch
  /// and no wide arithmetic, so that a loop over it vectorizes.
  NNCC_PORTABLE float operator()(float value, uint32_t low, uint32_t high) const {
    uint32_t hash = scramble(scramble(low + keys[0]) ^ keys[1] ^ high);
    uint32_t kept = hash >> (32 - drawBits) >= threshold;
    return std::bit_cast<float>(std::bit_cast<uint32_t>(value * scale) & -kept);
  }

private:
  static constexpr int drawBits = 24;

  static NNCC_PORTABLE uint64_t splitMix64(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  /// Chris Wellons's "lowbias32" permutation.
  static NNCC_PORTABLE uint32_t scramble(uint32_t x) {
    x = (x ^ x >> 16) * 0x7feb352d;
    x = (x ^ x >> 15) * 0x846ca68b;
    return x ^ x >> 16;
  }

  uint32_t keys[2], threshold;
  float scale;
};

} // namespace nncc
