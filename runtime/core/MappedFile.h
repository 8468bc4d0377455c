#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace nncc {

/// A whole file, mapped read-only.
class MappedFile {
public:
  explicit MappedFile(const std::string &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte *>(data), size}; }

  /// Keeps `file` mapped for as long as the result lives, and then lets the system take back the
  /// memory that holds `part` of it.
  static std::shared_ptr<const void> hold(std::shared_ptr<MappedFile> file,
                                          std::span<const std::byte> part);

private:
  void *data = nullptr;
  size_t size = 0;
};

} // namespace nncc
