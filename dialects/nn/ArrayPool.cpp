#include "dialects/nn/ArrayPool.h"

#include "runtime/core/Checksum.h"

#include <cstring>

namespace nncc::nn {

Array ArrayPool::share(Array array) {
  if (!array.owner)
    return array;
  // Hashing it all would bring every mapped weight into memory at once.
  constexpr size_t sampled = 1024;
  const std::span<const std::byte> bytes = array.bytes();
  const size_t count = std::min(bytes.size(), sampled);
  const uint64_t hash =
      Checksum().add(bytes.first(count)).value() + bytes.size() * sizeOf(array.type);

  std::lock_guard lock(mutex);
  for (auto [next, end] = byHash.equal_range(hash); next != end;) {
    std::shared_ptr<const void> owner = next->second.owner.lock();
    if (!owner) {
      next = byHash.erase(next);
      continue;
    }
    std::span<const std::byte> known = (next++)->second.bytes;
    if (known.size() == bytes.size() &&
        (known.data() == bytes.data() ||
         std::memcmp(known.data(), bytes.data(), bytes.size()) == 0))
      return {array.type, array.shape, known.data(), owner};
  }
  byHash.emplace(hash, Known{bytes, array.owner});
  return array;
}

} // namespace nncc::nn
