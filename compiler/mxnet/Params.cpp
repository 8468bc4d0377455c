#include "compiler/mxnet/Params.h"

#include "compiler/io/NumPy.h"
#include "compiler/mxnet/Attributes.h"
#include "runtime/core/MappedFile.h"

#include "llvm/ADT/StringRef.h"

#include <cstring>
#include <filesystem>
#include <ranges>

namespace nncc::mxnet {
namespace {

constexpr std::string_view listMagic("\x12\x01\0\0\0\0\0\0", 8);
constexpr uint32_t magicV1 = 0xF993FAC8, magicV2 = 0xF993FAC9, magicV3 = 0xF993FACA;

class Cursor {
public:
  explicit Cursor(std::span<const std::byte> bytes) : rest(bytes) {}

  std::span<const std::byte> take(uint64_t count) {
    require(count <= rest.size(), "it is truncated; copy or export it again");
    return std::exchange(rest, rest.subspan(count)).first(count);
  }

  template <typename T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  template <typename Size>
  Shape readShape(int64_t rank) {
    require(rank <= static_cast<int64_t>(maxRank), "it is damaged: an array has {} axes", rank);
    Shape shape;
    while (std::ssize(shape) < rank)
      shape.push_back(read<Size>());
    return shape;
  }

private:
  std::span<const std::byte> rest;
};

struct Record {
  StoredType type;
  Shape shape;
  std::span<const std::byte> bytes;
};

/// Nothing for an empty slot.
std::optional<Record> readRecord(Cursor &cursor) {
  auto magic = cursor.read<uint32_t>();
  if (magic == magicV2 || magic == magicV3)
    require(cursor.read<int32_t>() == 0,
            "it holds a sparse array; save that with tostype('default')");
  bool isLegacy = magic < magicV1 || magic > magicV3;
  int64_t rank = isLegacy ? int64_t{magic} : int64_t{cursor.read<int32_t>()};
  Shape shape = isLegacy ? cursor.readShape<uint32_t>(rank) : cursor.readShape<int64_t>(rank);
  if (magic == magicV3 ? rank < 0 || std::ranges::count(shape, -1) > 0 : rank <= 0)
    return std::nullopt;
  cursor.read<uint64_t>(); // The device's type and number.
  StoredType type = storedTypeOf(cursor.read<int32_t>());
  return Record{type, shape, cursor.take(elementCount(shape) * type.bytes)};
}

std::string withoutPrefix(llvm::StringRef name) {
  return (name.starts_with("arg:") || name.starts_with("aux:") ? name.drop_front(4) : name).str();
}

Params readList(const std::shared_ptr<MappedFile> &file) {
  Cursor cursor(file->bytes());
  require(!io::isNpy(file->bytes()),
          "it holds one array with no name; save a dictionary of arrays");
  require(std::ranges::equal(cursor.take(listMagic.size()), std::as_bytes(std::span(listMagic))),
          "it is not an MXNet .params or a .npz file; --params takes the weights, not the model");
  cursor.read<uint64_t>(); // Reserved.
  std::vector<std::optional<Record>> records;
  for (auto count = cursor.read<uint64_t>(); count > 0; --count)
    records.push_back(readRecord(cursor));
  require(cursor.read<uint64_t>() == records.size(),
          "its arrays have no names; save a dictionary of arrays");

  Params params;
  for (const std::optional<Record> &record : records) {
    std::span<const std::byte> name = cursor.take(cursor.read<uint64_t>());
    if (!record)
      continue;
    if (record->type.isConvertedFloat())
      params.convertedType = record->type;
    params.arrays[withoutPrefix({reinterpret_cast<const char *>(name.data()), name.size()})] =
        [file, record] {
          return Array::decode(record->type, record->shape, record->bytes,
                               MappedFile::hold(file, record->bytes));
        };
  }
  return params;
}

} // namespace

bool looksLikeParams(std::string_view contents) { return contents.starts_with(listMagic); }

Params Params::read(const std::string &path) {
  auto file = std::make_shared<MappedFile>(path);
  if (io::isNpz(file->bytes())) {
    Params params;
    auto archive = std::make_shared<io::NpzReader>(path);
    for (const std::string &name : archive->names()) {
      if (StoredType type = archive->open(name).header.type; type.isConvertedFloat())
        params.convertedType = type;
      params.arrays[withoutPrefix(name)] = [archive, name] { return archive->read(name); };
    }
    return params;
  }
  try {
    return readList(file);
  } catch (const Error &error) {
    fail("cannot read '{}': {}", path, error.what());
  }
}

std::vector<std::string> findParamsBeside(const std::string &symbolPath) {
  std::filesystem::path folder = std::filesystem::path(symbolPath).parent_path();
  std::string stem = std::filesystem::path(symbolPath).stem();
  llvm::StringRef prefix = stem;
  prefix.consume_back("-symbol");

  std::set<std::pair<int64_t, std::string>> byEpoch;
  std::error_code ignored;
  for (const auto &entry :
       std::filesystem::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    std::string file = entry.path().filename();
    llvm::StringRef middle = file;
    int64_t epoch = -1;
    if (middle.consume_front(prefix) && middle.consume_back(".params") &&
        (middle.empty() || middle == "-symbol" ||
         (middle.consume_front("-") && !middle.getAsInteger(10, epoch))))
      byEpoch.emplace(epoch, folder / file);
  }
  auto paths = std::views::values(byEpoch);
  return {paths.begin(), paths.end()};
}

} // namespace nncc::mxnet
