#pragma once

#include <cstdint>
#include <mutex>
#include <source_location>

namespace nncc::cuda::stand_in {

/// Ends the process: a fault in the wiring must not pass for a library's refusal.
void expect(bool condition, const char *what,
            std::source_location where = std::source_location::current());

/// While it lives, the "device's" memory can be touched. Otherwise that is a segmentation fault, as
/// it is on a real one.
class Access {
public:
  Access();
  Access(const Access &) = delete;
  Access &operator=(const Access &) = delete;
  ~Access();

private:
  std::lock_guard<std::mutex> lock;
};

/// Some bytes that must lie in one of the device's allocations. It needs an `Access`.
struct Extent {
  Extent(const void *address, int64_t bytes, int64_t alignment);
  bool overlaps(const Extent &other) const { return begin < other.end && other.begin < end; }

  uintptr_t begin, end;
};

} // namespace nncc::cuda::stand_in
