// The instructions of Intel's matrix unit. Highway has no target for it, and GCC's intrinsics do
// not say that they read memory.

#pragma once

#include "runtime/core/Range.h"

#include <array>
#include <sys/syscall.h>
#include <type_traits>
#include <unistd.h>

namespace nncc::cpu::amx {

/// A tile register holds up to `side` lines of `side` words.
constexpr int64_t registers = 8, side = 16;

/// Linux wants to be asked first, since the registers make signal frames larger.
inline bool isAllowed() {
  constexpr int requestPermission = 0x1023, tileData = 18;
  static const bool allowed = syscall(SYS_arch_prctl, requestPermission, tileData) == 0;
  return allowed;
}

/// The operand of `ldtilecfg`.
struct alignas(64) Shapes {
  void set(Range tiles, int64_t lineCount, int64_t words) {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      lines[tile] = lineCount;
      lineBytes[tile] = words * sizeof(uint32_t);
    }
  }

  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> lineBytes{};
  std::array<uint8_t, 16> lines{};
};

/// Gives this thread's registers their shapes, while it lives.
struct Use {
  explicit Use(const Shapes &shapes) { asm volatile("ldtilecfg %0" : : "m"(shapes)); }
  Use(const Use &) = delete;
  ~Use() { asm volatile("tilerelease"); }
};

template <int tile, int... others>
void clear() {
  asm volatile("tilezero %%tmm%c0" : : "i"(tile));
  (clear<others>(), ...);
}

template <int tile>
void load(const void *from, int64_t step) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(step), "i"(tile) : "memory");
}

/// Leaves the first-level cache to what will be read again sooner.
template <int tile>
void loadOnce(const void *from, int64_t step) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(step), "i"(tile) : "memory");
}

template <int tile>
void store(void *to, int64_t step) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(step), "i"(tile) : "memory");
}

/// Floats sum pairs of bfloat16, and integers sum fours of unsigned times signed bytes.
template <typename Sum, int sums, int inputs, int weights>
void multiplyAdd() {
  if constexpr (std::is_integral_v<Sum>)
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(inputs), "i"(weights));
  else
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(inputs), "i"(weights));
}

} // namespace nncc::cpu::amx
