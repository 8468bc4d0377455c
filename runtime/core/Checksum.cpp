#include "runtime/core/Checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace nncc {

struct Checksum::State : XXH3_state_t {};

Checksum::Checksum() : state(std::make_unique<State>()) { XXH3_64bits_reset(state.get()); }
Checksum::~Checksum() = default;

Checksum &Checksum::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(state.get(), bytes.data(), bytes.size());
  return *this;
}

uint64_t Checksum::value() const { return XXH3_64bits_digest(state.get()); }

} // namespace nncc
