#include "runtime/io/Zip.h"

#include "runtime/core/Error.h"
#include "runtime/core/MappedFile.h"

#include <array>
#include <zip.h>

namespace nncc::io {

ZipReader::Stream::Stream(zip_file *file, uint64_t bytes)
    : file(file, zip_fclose), remaining(bytes) {}

std::vector<std::byte> ZipReader::Stream::read(uint64_t count) {
  require(count <= remaining, "it is truncated; copy or save it again");
  std::vector<std::byte> buffer(count);
  bool isWhole = zip_fread(file.get(), buffer.data(), buffer.size()) == std::ssize(buffer);
  remaining -= buffer.size();
  // libzip compares the checksum only on a read past the end.
  if (std::byte beyond; !isWhole || (remaining == 0 && zip_fread(file.get(), &beyond, 1) != 0))
    fail("it is truncated or damaged ({}); copy or save it again", zip_file_strerror(file.get()));
  return buffer;
}

ZipReader::ZipReader(const std::string &path)
    : archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  if (archive)
    return;
  MappedFile explainsWhyItCannotBeOpened(path);
  fail("cannot read '{}': it is truncated or is not a .npz archive; copy or save it again", path);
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
  return {file, status.size};
}

void writeZip(OutputFile &file, std::span<const std::pair<std::string, std::string>> members) {
  auto check = [](bool succeeded) { require(succeeded, "cannot build the .npz archive"); };
  std::unique_ptr<zip_source_t, void (*)(zip_source_t *)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  std::unique_ptr<zip, void (*)(zip *)> archive(
      zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  check(archive != nullptr);
  zip_source_keep(memory.get());
  for (const auto &[name, contents] : members) {
    constexpr uint16_t firstOfJanuary1980 = (1 << 5) | 1;
    zip_source_t *source = zip_source_buffer(archive.get(), contents.data(), contents.size(), 0);
    int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_ENC_GUESS);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(archive.get(), index, 0, firstOfJanuary1980, 0) == 0);
  }
  check(zip_close(archive.release()) == 0 && zip_source_open(memory.get()) == 0);
  std::array<char, 1 << 16> chunk;
  while (int64_t count = zip_source_read(memory.get(), chunk.data(), chunk.size())) {
    check(count > 0);
    file.write(std::string_view(chunk.data(), count));
  }
}

} // namespace nncc::io
