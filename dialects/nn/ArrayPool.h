#pragma once

#include "runtime/core/Array.h"

#include <mutex>
#include <unordered_map>

namespace nncc::nn {

/// Lets arrays with the same bytes share their memory. It keeps none of them alive.
class ArrayPool {
public:
  /// `array`, in the memory of an equal one if that is still alive.
  Array share(Array array);

private:
  struct Known {
    std::span<const std::byte> bytes;
    std::weak_ptr<const void> owner;
  };

  std::mutex mutex;
  std::unordered_multimap<uint64_t, Known> byHash;
};

} // namespace nncc::nn
