#pragma once

#include "compiler/io/NumPy.h"

#include <cstdio>

namespace nncc::io {

/// An array in a .npy file or in a member of a .npz file, read a part at a time. Failures throw
/// `Error`, which need not name the file.
class ArrayFile {
public:
  /// `memberName` is empty for a .npy file.
  ArrayFile(const std::string &path, std::string memberName);

  const Shape &shape() const { return header.shape; }
  bool isCompressed() const { return member && member->stream.isCompressed(); }

  /// `count` elements from the row-major position `first`. Until `allowAnyOrder`, that must be 0 or
  /// where the last part ended.
  Array read(int64_t first, int64_t count);

  /// Reads a member through once, as only that tests its checksum. A compressed one is unpacked
  /// into a temporary file on the way.
  void allowAnyOrder();

private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

  NpyHeader header;
  std::string memberName;
  std::optional<NpzReader> archive;
  /// The elements are in one of these two, `header.bytes` from its start.
  std::optional<NpzReader::Member> member;
  File plain{nullptr, std::fclose};
};

} // namespace nncc::io
