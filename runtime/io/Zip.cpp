#include "runtime/io/Zip.h"

#include "runtime/core/Error.h"
#include "runtime/core/MappedFile.h"

#include <zip.h>

namespace nncc::io {

ZipReader::Stream::Stream(zip_file *file, uint64_t bytes, bool isCompressed)
    : file(file, zip_fclose), size(bytes), compressed(isCompressed) {}

std::vector<std::byte> ZipReader::Stream::read(uint64_t count) {
  require(count <= remaining(), "it is truncated; copy or save it again");
  std::vector<std::byte> buffer(count);
  bool isWhole = zip_fread(file.get(), buffer.data(), buffer.size()) == std::ssize(buffer);
  position += buffer.size();
  // libzip compares the checksum only on a read past the end.
  if (std::byte beyond; !isWhole || (remaining() == 0 && zip_fread(file.get(), &beyond, 1) != 0))
    fail("it is truncated or damaged ({}); copy or save it again", zip_file_strerror(file.get()));
  return buffer;
}

void ZipReader::Stream::seek(uint64_t offset) {
  require(offset == position || (offset <= size && zip_fseek(file.get(), offset, SEEK_SET) == 0),
          "it is truncated or damaged; copy or save it again");
  position = offset;
}

ZipReader::ZipReader(const std::string &path)
    : bytes(MappedFile(path).bytes().size()),
      archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  require(archive != nullptr,
          "cannot read '{}': it is truncated or is not a .npz archive; copy or save it again",
          path);
}

std::vector<std::string> ZipReader::names() const {
  std::vector<std::string> names;
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index)
    if (const char *name = zip_get_name(archive.get(), index, 0))
      names.emplace_back(name);
  return names;
}

ZipReader::Stream ZipReader::open(const std::string &name) const {
  zip_stat_t status;
  zip_file *file = zip_stat(archive.get(), name.c_str(), 0, &status) == 0
                       ? zip_fopen_index(archive.get(), status.index, 0)
                       : nullptr;
  if (!file)
    fail("{}", zip_strerror(archive.get()));
  Stream stream(file, status.size, status.comp_method != ZIP_CM_STORE);
  // Readers make room for a member before they read it, so its size must be credible.
  constexpr uint64_t bestDeflation = 1032;
  require(status.comp_size <= bytes &&
              status.size <= status.comp_size * (stream.isCompressed() ? bestDeflation : 1),
          "it is damaged, or not compressed as NumPy does; copy or save it again");
  return stream;
}

} // namespace nncc::io
