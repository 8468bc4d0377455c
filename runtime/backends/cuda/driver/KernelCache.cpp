#include "runtime/backends/cuda/driver/KernelCache.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <unistd.h>
#include <vector>

namespace nncc::cuda {

namespace fs = std::filesystem;

/// Of an entry, and of one that is being written. Other files in the folder are left alone.
static constexpr std::string_view prefix = "nncc-kernel-";

static std::string digestOf(std::string_view bytes) {
  return std::to_string(std::hash<std::string_view>()(bytes));
}

/// An entry holds its whole key, so that two keys with one digest cannot be confused.
static std::string contentsOf(const std::string &key, std::string_view value) {
  return key + '\0' + digestOf(value) + '\0' + std::string(value);
}

KernelCache::KernelCache() {
  const char *caches = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
  if (const char *given = secure_getenv("NNCC_KERNEL_CACHE"))
    folder = given;
  else if (caches && *caches)
    folder = fs::path(caches) / "nncc/kernels";
  else if (home && *home)
    folder = fs::path(home) / ".cache/nncc/kernels";

  if (const char *limit = secure_getenv("NNCC_KERNEL_CACHE_MB")) {
    char *end = nullptr;
    const double megabytes = std::strtod(limit, &end);
    if (end != limit && megabytes >= 0)
      mostBytes = std::min(megabytes * 1e6, 1e18);
  }
}

fs::path KernelCache::pathOf(const std::string &key) const {
  return folder / (std::string(prefix) + digestOf(key));
}

std::optional<std::string> KernelCache::find(const std::string &key) const {
  if (folder.empty())
    return std::nullopt;
  std::ostringstream read;
  read << std::ifstream(pathOf(key), std::ios::binary).rdbuf();
  const std::string contents = std::move(read).str();
  const size_t separator = contents.find('\0', key.size() + 1);
  if (separator == std::string::npos)
    return std::nullopt;
  std::string value = contents.substr(separator + 1);
  if (contents != contentsOf(key, value))
    return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(pathOf(key), fs::file_time_type::clock::now(), ignored);
  return value;
}

void KernelCache::add(const std::string &key, const std::string &value) const {
  if (folder.empty())
    return;
  std::error_code failure;
  fs::create_directories(folder, failure);
  std::string temporary = pathOf(key).string() + ".XXXXXX";
  const int file = mkstemp(temporary.data());
  if (file < 0)
    return;
  const std::string contents = contentsOf(key, value);
  const bool isWritten = write(file, contents.data(), contents.size()) == std::ssize(contents);
  if (close(file) != 0 || !isWritten || rename(temporary.c_str(), pathOf(key).c_str()) != 0)
    unlink(temporary.c_str());
}

void KernelCache::trim() const {
  struct Entry {
    fs::file_time_type used;
    uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code failure, ignored;
  // Another process may remove an entry at any time.
  for (fs::directory_iterator file(folder, failure); !failure && file != fs::directory_iterator();
       file.increment(failure)) {
    std::error_code isGone;
    const uintmax_t bytes = file->file_size(isGone);
    if (!isGone && file->path().filename().string().starts_with(prefix))
      entries.push_back({file->last_write_time(ignored), bytes, file->path()});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uintmax_t total = 0;
  for (const Entry &entry : entries) {
    total += entry.bytes;
    if (total > mostBytes)
      fs::remove(entry.path, ignored);
  }
}

} // namespace nncc::cuda
