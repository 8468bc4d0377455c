#include "compiler/io/Zip.h"

#include "runtime/core/Error.h"
#include "runtime/core/MappedFile.h"

#include <miniz.h>
#include <zlib.h>

namespace nncc::io {

static constexpr const char *remedy = "copy or save it again";

struct ZipReader::Archive : mz_zip_archive {
  Archive() : mz_zip_archive{} {}
  Archive(const Archive &) = delete;
  Archive &operator=(const Archive &) = delete;
  ~Archive() { mz_zip_reader_end(this); }
};

struct ZipReader::Extraction {
  std::shared_ptr<Archive> archive;
  std::unique_ptr<mz_zip_reader_extract_iter_state, decltype(&mz_zip_reader_extract_iter_free)>
      state;
};

ZipReader::Stream::Stream(std::shared_ptr<Extraction> extraction)
    : extraction(std::move(extraction)) {}

uint64_t ZipReader::Stream::remaining() const {
  return extraction->state->file_stat.m_uncomp_size - position;
}

bool ZipReader::Stream::isCompressed() const { return extraction->state->file_stat.m_method != 0; }

std::vector<std::byte> ZipReader::Stream::read(uint64_t count) {
  require(count <= remaining(), "it is truncated; {}", remedy);
  std::vector<std::byte> buffer(count);
  if (count == 0)
    return buffer;
  mz_zip_reader_extract_iter_state *state = extraction->state.get();
  // A stored member is read where it lies, so that any order will do.
  size_t received = isCompressed()
                        ? mz_zip_reader_extract_iter_read(state, buffer.data(), count)
                        : mz_zip_read_archive_data(state->pZip, state->cur_file_ofs + position,
                                                   buffer.data(), count);
  require(received == count, "it is truncated or damaged; {}", remedy);
  position += count;
  if (checksum) {
    checksum = crc32_z(*checksum, reinterpret_cast<const Bytef *>(buffer.data()), count);
    require(remaining() > 0 || checksum == state->file_stat.m_crc32,
            "it is truncated or damaged (CRC error); {}", remedy);
  }
  return buffer;
}

void ZipReader::Stream::seek(uint64_t offset) {
  if (offset == position)
    return;
  require(!isCompressed() && offset <= position + remaining(), "it is truncated or damaged; {}",
          remedy);
  position = offset;
  checksum.reset();
}

ZipReader::ZipReader(const std::string &path) : archive(std::make_shared<Archive>()) {
  const MappedFile namesWhyItCannotBeOpened(path);
  require(mz_zip_reader_init_file(archive.get(), path.c_str(), 0),
          "cannot read '{}': it is truncated or is not a .npz archive; {}", path, remedy);
}

std::vector<std::string> ZipReader::names() const {
  std::vector<std::string> names;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(archive.get()); ++index) {
    std::vector<char> name(mz_zip_reader_get_filename(archive.get(), index, nullptr, 0) + 1);
    mz_zip_reader_get_filename(archive.get(), index, name.data(), name.size());
    names.emplace_back(name.data());
  }
  return names;
}

ZipReader::Stream ZipReader::open(const std::string &name) const {
  auto *state =
      mz_zip_reader_extract_file_iter_new(archive.get(), name.c_str(), MZ_ZIP_FLAG_CASE_SENSITIVE);
  if (!state)
    fail("{}; {}", mz_zip_get_error_string(mz_zip_get_last_error(archive.get())), remedy);
  Stream stream(
      std::make_shared<Extraction>(Extraction{archive, {state, mz_zip_reader_extract_iter_free}}));
  // Readers make room for a member before they read it, so its size must be credible.
  constexpr uint64_t bestDeflation = 1032;
  const uint64_t storedBytes = state->file_stat.m_comp_size;
  require(storedBytes <= mz_zip_get_archive_size(archive.get()) &&
              stream.remaining() <= storedBytes * (stream.isCompressed() ? bestDeflation : 1),
          "it is damaged, or not compressed as NumPy does; {}", remedy);
  return stream;
}

} // namespace nncc::io
