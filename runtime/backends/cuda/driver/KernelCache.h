#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace nncc::cuda {

/// Compiled kernels in a folder, which any number of threads and processes may share. An entry
/// appears whole or not at all, and one that is damaged is a miss. Nothing here fails: a cache that
/// cannot be used only costs time.
class KernelCache {
public:
  /// As `NNCC_KERNEL_CACHE` and `NNCC_KERNEL_CACHE_MB` say; see docs/cuda.md.
  KernelCache();

  std::optional<std::string> find(const std::string &key) const;
  void add(const std::string &key, const std::string &value) const;
  /// Removes the entries that were used longest ago, until the rest are within the limit.
  void trim() const;

private:
  std::filesystem::path pathOf(const std::string &key) const;

  /// Empty for no cache.
  std::filesystem::path folder;
  uintmax_t mostBytes = 256'000'000;
};

} // namespace nncc::cuda
