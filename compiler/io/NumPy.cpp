#include "compiler/io/NumPy.h"

#include "runtime/core/Copy.h"
#include "runtime/core/MappedFile.h"

#include <charconv>

namespace nncc::io {

static constexpr std::string_view npyMagic = "\x93NUMPY", suffix = ".npy";
static constexpr size_t shortestHeader = 12, longestHeader = 1 << 16;

static std::string_view asText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

bool isNpy(std::span<const std::byte> contents) { return asText(contents).starts_with(npyMagic); }
bool isNpz(std::span<const std::byte> contents) { return asText(contents).starts_with("PK"); }

/// The text from the value of `key` onwards, in a Python dictionary.
static std::string_view valueOf(std::string_view dictionary, std::string_view key) {
  size_t start = dictionary.find_first_not_of(": '\"", dictionary.find(':', dictionary.find(key)));
  require(start != std::string_view::npos, "its header has no '{}'", key);
  return dictionary.substr(start);
}

/// Where the header's dictionary begins and ends, judging by the first `shortestHeader` bytes.
static std::pair<size_t, size_t> headerText(std::span<const std::byte> contents) {
  require(isNpy(contents), "it is not a .npy file; write one with numpy.save");
  require(contents.size() >= shortestHeader, "it is truncated; copy or save it again");
  constexpr size_t versionAt = 6, lengthAt = 8;
  size_t lengthBytes = contents[versionAt] == std::byte{1} ? 2 : 4, length = 0;
  for (size_t i = 0; i < lengthBytes; ++i)
    length |= static_cast<size_t>(contents[lengthAt + i]) << (8 * i);
  require(length <= longestHeader, "its header is damaged; copy or save it again");
  return {lengthAt + lengthBytes, lengthAt + lengthBytes + length};
}

NpyHeader NpyHeader::parse(std::span<const std::byte> contents) {
  auto [begin, bytes] = headerText(contents);
  require(bytes <= contents.size(), "it is truncated; copy or save it again");
  NpyHeader header{{}, {}, false, false, bytes};
  std::string_view dictionary = asText(contents).substr(begin, bytes - begin);

  std::string_view type = valueOf(dictionary, "descr");
  type = type.substr(0, type.find_first_of("'\""));
  require(type.size() == 3 && std::string_view("fiub").find(type[1]) != std::string_view::npos,
          "its element type '{}' is not a number type that nncc reads", type);
  header.type = {static_cast<StoredType::Kind>(type[1]), type[2] - '0'};
  header.type.computedAs();
  header.isBigEndian = type[0] == '>';
  header.isColumnMajor = valueOf(dictionary, "fortran_order").starts_with("True");

  std::string_view shape = valueOf(dictionary, "shape");
  shape = shape.substr(0, shape.find(')'));
  for (size_t at = 0; (at = shape.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    auto [end, error] = std::from_chars(&shape[at], shape.end(), header.shape.emplace_back());
    require(error == std::errc(), "its shape is malformed");
    at = end - shape.data();
  }
  elementCount(header.shape);
  return header;
}

Array NpyHeader::decode(std::span<const std::byte> elements,
                        std::shared_ptr<const void> owner) const {
  size_t needed = elementCount(shape) * type.bytes;
  require(elements.size() >= needed, "it is truncated; copy or save it again");
  elements = elements.first(needed);
  if (isBigEndian) {
    auto swapped = std::make_shared<std::vector<std::byte>>(elements.begin(), elements.end());
    for (auto element = swapped->begin(); element != swapped->end(); element += type.bytes)
      std::reverse(element, element + type.bytes);
    elements = *swapped;
    owner = swapped;
  }
  Array array = Array::decode(type, shape, elements, std::move(owner));
  if (!isColumnMajor)
    return array;
  auto [rowMajor, data] = Array::allocate(array.type, shape);
  Shape order = rowMajorOrder(shape.size());
  std::ranges::reverse(order);
  copyElements(array.data, Layout::dense(array.type, shape, order), data,
               Layout::rowMajor(array.type, shape));
  return rowMajor;
}

Array readNpy(const std::string &path) {
  auto file = std::make_shared<MappedFile>(path);
  try {
    NpyHeader header = NpyHeader::parse(file->bytes());
    return header.decode(file->bytes().subspan(header.bytes), file);
  } catch (const Error &error) {
    fail("cannot read '{}': {}", path, error.what());
  }
}

std::vector<std::string> NpzReader::names() const {
  std::vector<std::string> names;
  for (const std::string &name : archive.names())
    if (name.ends_with(suffix))
      names.push_back(name.substr(0, name.size() - suffix.size()));
  return names;
}

NpzReader::Member NpzReader::open(const std::string &name) const {
  try {
    ZipReader::Stream stream = archive.open(name + std::string(suffix));
    std::vector<std::byte> start = stream.read(shortestHeader);
    std::ranges::copy(stream.read(headerText(start).second - shortestHeader),
                      std::back_inserter(start));
    NpyHeader header = NpyHeader::parse(start);
    return {header, std::move(stream)};
  } catch (const Error &error) {
    fail("cannot read '{}' in '{}': {}", name, path, error.what());
  }
}

Array NpzReader::Member::read(Shape shape) {
  NpyHeader part = header;
  part.shape = std::move(shape);
  auto bytes = std::make_shared<std::vector<std::byte>>(
      stream.read(elementCount(part.shape) * part.type.bytes));
  return part.decode(*bytes, bytes);
}

Array NpzReader::read(const std::string &name) const {
  Member member = open(name);
  try {
    return member.read(member.header.shape);
  } catch (const Error &error) {
    fail("cannot read '{}' in '{}': {}", name, path, error.what());
  }
}

static std::string encodeHeader(const Array &array) {
  StoredType type = StoredType::of(array.type);
  std::string shape;
  for (int64_t size : array.shape)
    shape += text("{},", size);
  std::string header = text("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}), }}",
                            static_cast<char>(type.kind), type.bytes, shape);
  constexpr size_t preamble = 10;
  header.resize(alignUp(preamble + header.size() + 1) - preamble - 1, ' ');
  header += '\n';
  std::string contents(npyMagic);
  contents +=
      {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return contents + header;
}

void addArray(ZipWriter &archive, const std::string &name, const Array &array) {
  const std::string header = encodeHeader(array);
  archive.add(name + std::string(suffix), {std::as_bytes(std::span(header)), array.bytes()});
}

void writeNpz(OutputFile &file, std::span<const NamedArray> arrays) {
  ZipWriter archive(file);
  for (const auto &[name, array] : arrays)
    addArray(archive, name, array);
  archive.finish();
}

} // namespace nncc::io
