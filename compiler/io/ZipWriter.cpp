// The records are those of PKWARE's APPNOTE.TXT.

#include "compiler/io/ZipWriter.h"

#include "runtime/core/Error.h"

#include <utf8.h>
#include <zlib.h>

namespace nncc::io {

static constexpr uint32_t localHeader = 0x04034b50, directoryHeader = 0x02014b50,
                          directoryEnd64 = 0x06064b50, directoryLocator64 = 0x07064b50,
                          directoryEnd = 0x06054b50;
static constexpr uint16_t zip64Version = 45, zip64Tag = 1;
/// What a narrow field holds when its value is in a ZIP64 field instead.
static constexpr uint16_t elsewhere16 = UINT16_MAX;
static constexpr uint32_t elsewhere32 = UINT32_MAX;

/// The fields that a member's two headers share.
void ZipWriter::writeDescription(const Member &member, uint16_t extraBytes) {
  constexpr uint16_t utf8Flag = 1 << 11, stored = 0, midnight = 0,
                     firstOfJanuary1980 = (1 << 5) | 1;
  uint16_t flags = utf8::is_valid(member.name) ? utf8Flag : 0;
  file.writeIntegers(zip64Version, flags, stored, midnight, firstOfJanuary1980, member.checksum,
                     elsewhere32, elsewhere32, static_cast<uint16_t>(member.name.size()),
                     extraBytes);
}

void ZipWriter::add(const std::string &name,
                    std::initializer_list<std::span<const std::byte>> pieces) {
  require(name.size() <= UINT16_MAX, "a name of {} bytes is too long for an archive", name.size());
  require(names.insert(name).second, "an archive cannot hold '{}' twice", name);
  Member &member = members.emplace_back(Member{name, file.size(), 0, 0});
  for (std::span<const std::byte> piece : pieces) {
    member.bytes += piece.size();
    // Given no data, zlib would start afresh.
    if (!piece.empty())
      member.checksum =
          crc32_z(member.checksum, reinterpret_cast<const Bytef *>(piece.data()), piece.size());
  }
  constexpr uint16_t wideBytes = 2 * sizeof(uint64_t);
  file.writeIntegers(localHeader);
  writeDescription(member, sizeof zip64Tag + sizeof wideBytes + wideBytes);
  file.write(name);
  file.writeIntegers(zip64Tag, wideBytes, member.bytes, member.bytes);
  for (std::span<const std::byte> piece : pieces)
    file.write(piece);
}

void ZipWriter::finish() {
  constexpr uint16_t disk = 0, commentBytes = 0, internalAttributes = 0;
  constexpr uint32_t wideDisk = 0, diskCount = 1, externalAttributes = 0;
  uint64_t start = file.size(), count = members.size();
  for (const Member &member : members) {
    constexpr uint16_t wideBytes = 3 * sizeof(uint64_t);
    file.writeIntegers(directoryHeader, zip64Version);
    writeDescription(member, sizeof zip64Tag + sizeof wideBytes + wideBytes);
    file.writeIntegers(commentBytes, disk, internalAttributes, externalAttributes, elsewhere32);
    file.write(member.name);
    file.writeIntegers(zip64Tag, wideBytes, member.bytes, member.bytes, member.offset);
  }
  // NumPy knows an empty archive only by its starting with the last record.
  if (members.empty())
    return file.writeIntegers(directoryEnd, disk, disk, uint16_t{0}, uint16_t{0}, uint32_t{0},
                              uint32_t{0}, commentBytes);
  constexpr uint64_t restOfRecord = 44;
  uint64_t end = file.size();
  file.writeIntegers(directoryEnd64, restOfRecord, zip64Version, zip64Version, wideDisk, wideDisk,
                     count, count, end - start, start);
  file.writeIntegers(directoryLocator64, wideDisk, end, diskCount);
  file.writeIntegers(directoryEnd, disk, disk, elsewhere16, elsewhere16, elsewhere32, elsewhere32,
                     commentBytes);
}

} // namespace nncc::io
