#pragma once

#include <cstdint>
#include <vector>

namespace nncc::memory {

/// SplitMix64. The standard distributions differ between libraries, and builds must reproduce.
class Random {
public:
  uint64_t next() {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  /// A number in [0, limit).
  int below(int limit) { return static_cast<int>(next() % limit); }

  bool oneIn(int count) { return below(count) == 0; }

  template <typename T>
  const T &pick(const std::vector<T> &values) {
    return values[next() % values.size()];
  }

private:
  uint64_t state = 0;
};

} // namespace nncc::memory
