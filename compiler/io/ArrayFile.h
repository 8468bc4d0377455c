#pragma once

#include "compiler/io/NumPy.h"
#include "compiler/io/Samples.h"

#include <cstdio>

namespace nncc::io {

/// An array in a .npy file or in a member of a .npz file.
class ArrayFile final : public Samples {
public:
  /// `memberName` is empty for a .npy file.
  ArrayFile(const std::string &path, std::string memberName);

  const Shape &shape() const override { return header.shape; }
  bool isCompressed() const override { return member && member->stream.isCompressed(); }
  Array read(int64_t first, int64_t count) override;

  /// Reads a member through once, as only that tests its checksum. A compressed one is unpacked
  /// into a temporary file on the way.
  void allowAnyOrder() override;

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
