// The records are those of PKWARE's APPNOTE.TXT.

#include "runtime/io/ZipWriter.h"

#include "runtime/core/Error.h"

#include <array>
#include <bit>
#include <cstring>

namespace nncc::io {

static constexpr uint32_t localHeader = 0x04034b50, directoryHeader = 0x02014b50,
                          directoryEnd64 = 0x06064b50, directoryLocator64 = 0x07064b50,
                          directoryEnd = 0x06054b50;
static constexpr uint16_t zip64Version = 45, zip64Tag = 1;
/// What a narrow field holds when its value is in a ZIP64 field instead.
static constexpr uint16_t elsewhere16 = UINT16_MAX;
static constexpr uint32_t elsewhere32 = UINT32_MAX;

/// Row k has the CRC-32 remainder of each byte when k more bytes follow it.
static constexpr auto crcTable = [] {
  constexpr uint32_t polynomial = 0xEDB88320;
  std::array<std::array<uint32_t, 256>, 8> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto &row : table) {
      for (int bit = 0; bit < 8; ++bit)
        remainder = (remainder >> 1) ^ (remainder & 1 ? polynomial : 0);
      row[byte] = remainder;
    }
  }
  return table;
}();

static uint32_t extendCrc(uint32_t crc, std::span<const std::byte> bytes) {
  crc = ~crc;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    word ^= crc;
    crc = 0;
    for (size_t i = 0; i < sizeof word; ++i)
      crc ^= crcTable[sizeof word - 1 - i][static_cast<uint8_t>(word >> (8 * i))];
  }
  for (std::byte byte : bytes)
    crc = (crc >> 8) ^ crcTable[0][static_cast<uint8_t>(crc) ^ static_cast<uint8_t>(byte)];
  return ~crc;
}

static bool looksLikeUtf8(std::string_view name) {
  int expected = 0;
  for (uint8_t byte : name) {
    int ones = std::countl_one(byte);
    if ((ones == 1) != (expected > 0) || ones > 4)
      return false;
    expected = ones > 1 ? ones - 1 : expected - ones;
  }
  return expected == 0;
}

/// The fields that a member's two headers share.
void ZipWriter::writeDescription(const Member &member, uint16_t extraBytes) {
  constexpr uint16_t utf8Flag = 1 << 11, stored = 0, midnight = 0,
                     firstOfJanuary1980 = (1 << 5) | 1;
  uint16_t flags = looksLikeUtf8(member.name) ? utf8Flag : 0;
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
    member.checksum = extendCrc(member.checksum, piece);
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
