#pragma once

#include "runtime/core/Layout.h"

#include <cstdlib>
#include <memory>

namespace nncc {

/// Uninitialized heap memory with the alignment of an arena.
class AlignedBuffer {
public:
  AlignedBuffer() = default;
  explicit AlignedBuffer(int64_t bytes)
      : memory(static_cast<std::byte *>(std::aligned_alloc(alignment, alignUp(bytes + 1)))) {
    if (!memory)
      throw std::bad_alloc();
  }

  std::byte *data() const { return memory.get(); }

private:
  struct Free {
    void operator()(std::byte *pointer) const { std::free(pointer); }
  };
  std::unique_ptr<std::byte, Free> memory;
};

} // namespace nncc
