#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace nncc::io {

/// Reads an archive's members a piece at a time. Failures throw `Error`.
class ZipReader {
  struct Archive;
  struct Extraction;

public:
  class Stream {
  public:
    explicit Stream(std::shared_ptr<Extraction> extraction);
    /// Exactly the member's next `count` bytes.
    std::vector<std::byte> read(uint64_t count);
    /// Goes to `offset` from the member's start. In a compressed one, that must be where it is.
    void seek(uint64_t offset);
    uint64_t remaining() const;
    bool isCompressed() const;

  private:
    std::shared_ptr<Extraction> extraction;
    uint64_t position = 0;
    /// Of all that was read, unless something was skipped.
    std::optional<uint32_t> checksum = 0;
  };

  explicit ZipReader(const std::string &path);

  std::vector<std::string> names() const;
  Stream open(const std::string &name) const;

private:
  std::shared_ptr<Archive> archive;
};

} // namespace nncc::io
