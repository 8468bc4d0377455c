#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace nncc {

/// The 64-bit XXH3 hash of the bytes added so far.
class Checksum {
public:
  Checksum();
  ~Checksum();

  Checksum &add(std::span<const std::byte> bytes);
  uint64_t value() const;

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace nncc
