#include "compiler/io/ArrayFile.h"

#include "runtime/core/MappedFile.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <unistd.h>
#include <utility>

namespace nncc::io {

ArrayFile::ArrayFile(const std::string &path, std::string name) : memberName(std::move(name)) {
  uint64_t elementBytes = 0;
  if (memberName.empty()) {
    // The elements are read rather than mapped, so that none of them stay resident.
    MappedFile file(path);
    header = NpyHeader::parse(file.bytes());
    elementBytes = file.bytes().size() - header.bytes;
    plain.reset(std::fopen(path.c_str(), "rbe"));
    require(plain != nullptr, "{}", std::strerror(errno));
  } else {
    member = archive.emplace(path).open(memberName);
    header = member->header;
    elementBytes = member->stream.remaining();
  }
  require(std::cmp_greater_equal(elementBytes, elementCount(header.shape) * header.type.bytes),
          "it is truncated; copy or save it again");
  require(!header.isColumnMajor,
          "an array is in Fortran order; save it through numpy.ascontiguousarray");
}

Array ArrayFile::read(int64_t first, int64_t count) {
  int64_t offset = header.bytes + first * header.type.bytes;
  if (member) {
    if (first == 0)
      member = archive->open(memberName);
    member->stream.seek(offset);
    return member->read({count});
  }
  auto bytes = std::make_shared<std::vector<std::byte>>(count * header.type.bytes);
  require(fseeko(plain.get(), offset, SEEK_SET) == 0 &&
              std::fread(bytes->data(), 1, bytes->size(), plain.get()) == bytes->size(),
          "it has shrunk or can no longer be read");
  NpyHeader part = header;
  part.shape = {count};
  return part.decode(*bytes, bytes);
}

static void requireUnpacked(bool succeeded) {
  require(succeeded,
          "it cannot be unpacked into a temporary file ({}); set TMPDIR to a folder with room, or "
          "save it with numpy.savez",
          std::strerror(errno));
}

/// A file that vanishes when it is closed. Unlike `std::tmpfile`, this honours TMPDIR.
static std::FILE *openTemporaryFile() {
  std::error_code problem;
  std::string path = std::filesystem::temp_directory_path(problem) / "nncc-XXXXXX";
  errno = problem.value();
  int descriptor = problem ? -1 : mkstemp(path.data());
  requireUnpacked(descriptor >= 0 && unlink(path.c_str()) == 0);
  return fdopen(descriptor, "w+b");
}

void ArrayFile::allowAnyOrder() {
  if (!member)
    return;
  if (isCompressed()) {
    plain.reset(openTemporaryFile());
    requireUnpacked(plain && fseeko(plain.get(), header.bytes, SEEK_SET) == 0);
  }
  constexpr uint64_t chunkBytes = 1 << 20;
  for (ZipReader::Stream stream = archive->open(memberName).stream; stream.remaining() > 0;) {
    std::vector<std::byte> chunk = stream.read(std::min(stream.remaining(), chunkBytes));
    if (plain)
      requireUnpacked(std::fwrite(chunk.data(), 1, chunk.size(), plain.get()) == chunk.size() &&
                      std::fflush(plain.get()) == 0);
  }
  if (plain)
    member.reset();
}

} // namespace nncc::io
