#pragma once

#include "compiler/io/OutputFile.h"

#include <set>
#include <vector>

namespace nncc::io {

/// Writes a ZIP64 archive from front to back, so that it may go to a pipe.
/// Members are not compressed and have a fixed date, so that files reproduce.
class ZipWriter {
public:
  /// `file` must be empty.
  explicit ZipWriter(OutputFile &file) : file(file) {}

  /// Adds a member that consists of `pieces`.
  void add(const std::string &name, std::initializer_list<std::span<const std::byte>> pieces);
  /// Writes the directory, which ends the archive.
  void finish();

private:
  struct Member {
    std::string name;
    uint64_t offset, bytes;
    uint32_t checksum;
  };

  void writeDescription(const Member &member, uint16_t extraBytes);

  OutputFile &file;
  std::vector<Member> members;
  std::set<std::string> names;
};

} // namespace nncc::io
