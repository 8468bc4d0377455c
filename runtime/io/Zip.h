#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct zip;
struct zip_file;

namespace nncc::io {

/// Reads an archive's members a piece at a time. Failures throw `Error`.
class ZipReader {
public:
  /// Must not outlive its reader.
  class Stream {
  public:
    Stream(zip_file *file, uint64_t bytes, bool isCompressed);
    /// Exactly the member's next `count` bytes.
    std::vector<std::byte> read(uint64_t count);
    /// Goes to `offset` from the member's start. In a compressed one, that must be where it is.
    void seek(uint64_t offset);
    uint64_t remaining() const { return size - position; }
    bool isCompressed() const { return compressed; }

  private:
    std::unique_ptr<zip_file, int (*)(zip_file *)> file;
    uint64_t size, position = 0;
    bool compressed;
  };

  explicit ZipReader(const std::string &path);

  std::vector<std::string> names() const;
  Stream open(const std::string &name) const;

private:
  uint64_t bytes;
  std::unique_ptr<zip, void (*)(zip *)> archive;
};

} // namespace nncc::io
