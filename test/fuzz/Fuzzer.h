#pragma once

#include "runtime/core/Error.h"

#include <span>
#include <sys/mman.h>
#include <unistd.h>

/// A fuzzer defines `fuzz`, which may throw `Error`. Any other failure is a fault.
namespace nncc {

using Bytes = std::span<const uint8_t>;
void fuzz(Bytes input);

/// A file in memory with these contents, until the next call.
inline std::string asFile(Bytes contents) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, contents.data(), contents.size(), 0) < 0)
    std::abort();
  return text("/proc/self/fd/{}", descriptor);
}

/// Goes on after a refusal, so that one bad part does not shield the rest.
inline void mayRefuse(auto body) {
  try {
    body();
  } catch (const Error &) { // NOLINT(bugprone-empty-catch)
  }
}

} // namespace nncc

// NOLINTNEXTLINE(misc-definitions-in-headers): each fuzzer is one file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  nncc::mayRefuse([&] { nncc::fuzz({data, size}); });
  return 0;
}
