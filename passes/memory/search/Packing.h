#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace nncc::memory {

/// `size` bytes, live over [lower, upper). The size may be zero and the lifetime empty.
struct Buffer {
  int64_t lower, upper, size;
};

struct Packing {
  /// One for each buffer. Each is a sum of sizes, so aligned sizes give aligned offsets.
  std::vector<int64_t> offsets;
  /// The end of the highest buffer that is ever live.
  int64_t bytes = 0;
};

struct PackingOptions {
  /// Stop at the first packing that fits. Without it, aim at the live bound.
  std::optional<int64_t> capacity;
  /// A step is one look at a buffer or a moment, and takes a nanosecond or two.
  int64_t maxSteps = 1'000'000'000;
};

/// The largest total live at one moment. No packing is smaller.
int64_t liveBound(std::span<const Buffer> buffers);

/// Places the buffers so that no two live at the same moment overlap. Returns the smallest packing
/// found, which may exceed the capacity, and is the same on every machine. Throws `Error` if a size
/// is negative or their total is too large for 64-bit arithmetic.
Packing pack(std::span<const Buffer> buffers, const PackingOptions &options = {});

} // namespace nncc::memory
