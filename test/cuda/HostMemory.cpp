// Memory that behaves like a device's.

#include "test/cuda/HostMemory.h"

#include "runtime/backends/cuda/driver/Driver.h"
#include "test/cuda/HostStream.h"

#include <cstdio>
#include <cstring>
#include <map>
#include <sys/mman.h>

namespace nncc::cuda::stand_in {

static std::mutex mutex;
/// Their sizes, by address.
static std::map<uintptr_t, int64_t> allocations;
static constexpr int64_t guardBytes = 1 << 16, pageBytes = 4096;

/// How far into its first page an allocation starts. It ends as near a guard as its alignment lets
/// it.
static int64_t leadOf(int64_t bytes) { return -bytes & (pageBytes - workspaceAlignment); }

void expect(bool condition, const char *what, std::source_location where) {
  if (condition)
    return;
  std::fprintf(stderr, "%s:%u: the CUDA stand-in expected that %s\n", where.file_name(),
               where.line(), what);
  std::abort();
}

static void protectAll(int protection) {
  for (auto [address, bytes] : allocations)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    mprotect(reinterpret_cast<void *>(address - leadOf(bytes)), leadOf(bytes) + bytes, protection);
}

Access::Access() : lock(mutex) { protectAll(PROT_READ | PROT_WRITE); }
Access::~Access() { protectAll(PROT_NONE); }

static bool isAllocated(uintptr_t begin, uintptr_t end) {
  auto after = allocations.upper_bound(begin);
  return after != allocations.begin() && end <= std::prev(after)->first + std::prev(after)->second;
}

Extent::Extent(const void *address, int64_t bytes, int64_t alignment)
    : begin(reinterpret_cast<uintptr_t>(address)), end(begin + bytes) {
  expect(bytes == 0 || isAllocated(begin, end), "an operand lies in one allocation of the device");
  expect(begin % alignment == 0, "an operand is aligned");
}

} // namespace nncc::cuda::stand_in

namespace nncc::cuda::driver {

using namespace stand_in;

void *allocate(int64_t bytes) {
  expect(!Stream::isRecording, "nothing is allocated in a run");
  auto *start = static_cast<std::byte *>(mmap(nullptr, leadOf(bytes) + bytes + 2 * guardBytes,
                                              PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (start == MAP_FAILED)
    throw std::bad_alloc();
  start += guardBytes + leadOf(bytes);
  {
    std::lock_guard lock(mutex);
    allocations[reinterpret_cast<uintptr_t>(start)] = bytes;
  }
  Access access;
  if (!isTold("idle"))
    std::memset(start - leadOf(bytes), 0xFF, leadOf(bytes) + bytes);
  return start;
}

void release(void *memory) noexcept {
  std::lock_guard lock(mutex);
  auto allocation = allocations.extract(reinterpret_cast<uintptr_t>(memory));
  const int64_t bytes = allocation.mapped(), before = guardBytes + leadOf(bytes);
  munmap(static_cast<std::byte *>(memory) - before, before + bytes + guardBytes);
}

bool isOnDevice(const void *address) {
  std::lock_guard lock(mutex);
  return isAllocated(reinterpret_cast<uintptr_t>(address),
                     reinterpret_cast<uintptr_t>(address) + 1);
}

} // namespace nncc::cuda::driver
