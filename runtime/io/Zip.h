#pragma once

#include "runtime/io/OutputFile.h"

#include <memory>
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
    Stream(zip_file *file, uint64_t bytes);
    /// Exactly the member's next `count` bytes.
    std::vector<std::byte> read(uint64_t count);

  private:
    std::unique_ptr<zip_file, int (*)(zip_file *)> file;
    uint64_t remaining;
  };

  explicit ZipReader(const std::string &path);

  std::vector<std::string> names() const;
  Stream open(const std::string &name) const;

private:
  std::unique_ptr<zip, void (*)(zip *)> archive;
};

/// Stores names and contents in order, without compression and with a fixed date, so that files
/// reproduce.
void writeZip(OutputFile &file, std::span<const std::pair<std::string, std::string>> members);

} // namespace nncc::io
