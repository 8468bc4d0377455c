#include "compiler/io/Csv.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utf8.h>

namespace nncc::csv {

static std::string fromUtf16(std::string_view bytes, bool isBigEndian) {
  std::u16string units;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2)
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + !isBigEndian]) << 8 |
                                   static_cast<uint8_t>(bytes[at + isBigEndian]));
  std::string converted;
  // A final line feed completes any half of a pair that the file was cut off in.
  units += u'\n';
  utf8::unchecked::utf16to8(units.begin(), units.end(), std::back_inserter(converted));
  return converted;
}

std::string normalize(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return normalize(fromUtf16(bytes, bytes.front() == '\xfe'));
  while (bytes.starts_with("\xef\xbb\xbf"))
    bytes.remove_prefix(3);
  if (bytes.ends_with('\x1a')) // The end-of-file mark of DOS.
    bytes.remove_suffix(1);

  std::string out;
  for (size_t at = 0; at < bytes.size(); ++at)
    if (!bytes.substr(at).starts_with("\r\n"))
      out += bytes[at] == '\r' ? '\n' : bytes[at];
  if (!out.ends_with('\n'))
    out += '\n';
  return out;
}

std::string_view trim(std::string_view cell) {
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    for (std::string_view space : {" ", "\t", "\xc2\xa0"}) {
      if (cell.starts_with(space))
        cell.remove_prefix(space.size());
      if (cell.ends_with(space))
        cell.remove_suffix(space.size());
    }
  }
  return cell;
}

std::string Reader::nextQuoted() {
  std::string cell;
  while (true) {
    size_t close = rest.find('"', 1);
    require(close != rest.npos, "{}:{}: a quote is never closed", path, line);
    cell += rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);
    if (!rest.starts_with('"'))
      break;
    cell += '"';
  }
  line += static_cast<int>(std::ranges::count(cell, '\n'));
  return cell;
}

std::string Reader::nextCell() {
  auto bare = [&] { return rest.substr(0, rest.find_first_of(std::string{delimiter, '\n'})); };
  std::string cell;
  bool isQuoted = trim(bare()).starts_with('"');
  if (isQuoted) {
    rest.remove_prefix(rest.find('"'));
    cell = nextQuoted();
  }
  std::string_view tail = bare();
  rest.remove_prefix(tail.size());
  return isQuoted && trim(tail).empty() ? cell : std::string(trim(cell.append(tail)));
}

Row Reader::next() {
  Row row{line, {}, {}};
  for (bool more = true; more; rest.remove_prefix(1)) {
    row.cells.emplace_back(trim(row.verbatim.emplace_back(nextCell())));
    more = rest.front() != '\n';
  }
  ++line;
  while (!row.cells.empty() && row.cells.back().empty())
    row.cells.pop_back();
  return row;
}

static std::string readFile(const std::string &path) {
  std::ifstream stream(path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 4096> block{}; stream;)
    bytes.append(block.data(), stream.read(block.data(), block.size()).gcount());
  require(stream.eof(), "{}: cannot be read: {}", path, std::strerror(errno));
  return bytes;
}

bool isNamed(std::string_view cell, std::string_view name) {
  return std::ranges::equal(cell, name, {}, [](unsigned char c) { return std::tolower(c); });
}

Table::Table(std::string inputPath, std::initializer_list<std::string_view> names)
    : path(std::move(inputPath)) {
  std::string contents = normalize(readFile(path));
  Reader reader = readHeader(contents, names);
  for (std::string_view name : names)
    column(name);
  while (!reader.atEnd()) {
    Row row = reader.next();
    if (row.cells.empty() || row.cells == header.cells)
      continue;
    require(row.cells.size() <= header.cells.size(), "{}:{}: the row has {} cells, the header {}",
            path, row.line, row.cells.size(), header.cells.size());
    row.cells.resize(header.cells.size());
    row.verbatim.resize(header.cells.size());
    rows.push_back(std::move(row));
  }
}

Reader Table::readHeader(std::string_view contents, std::initializer_list<std::string_view> names) {
  for (int line = 1; !contents.empty(); ++line) {
    std::string_view first = contents.substr(0, contents.find('\n') + 1);
    // A stray quote in a title is no fault.
    if (std::ranges::count(first, '"') % 2 == 0) {
      for (char delimiter : {',', ';', '\t', '|'}) {
        Reader reader(path, contents, delimiter, line);
        header = reader.next();
        if (2 * std::ranges::count_if(names,
                                      [&](auto name) { return findColumn(name).has_value(); }) >
            std::ssize(names))
          return reader;
      }
    }
    contents.remove_prefix(first.size());
  }
  std::string list;
  for (const std::string_view &name : names)
    list += text("{}'{}'", list.empty() ? "" : &name + 1 == names.end() ? " and " : ", ", name);
  fail("{}:1: expected a header with the columns {}", path, list);
}

std::optional<size_t> Table::findColumn(std::string_view name) const {
  std::optional<size_t> found;
  for (size_t index = 0; index < header.cells.size(); ++index) {
    if (!isNamed(header.cells[index], name))
      continue;
    require(!found, "{}:{}: two columns are named '{}'", path, header.line, name);
    found = index;
  }
  return found;
}

size_t Table::column(std::string_view name) const {
  std::optional<size_t> found = findColumn(name);
  require(found.has_value(), "{}:{}: the header has no column '{}'", path, header.line, name);
  return *found;
}

/// Apostrophes are looked past, so that one that belongs to the text survives.
static bool looksLikeFormula(std::string_view cell) {
  size_t first = cell.find_first_not_of("' \t\r\n");
  return first != cell.npos && std::string_view("=+-@").find(cell[first]) != cell.npos;
}

std::string asText(const std::string &value) {
  return looksLikeFormula(value) ? "'" + value : value;
}

std::string fromText(const std::string &cell) {
  return cell.starts_with('\'') && looksLikeFormula(cell) ? cell.substr(1) : cell;
}

std::string formatRow(std::span<const std::string> cells) {
  std::string out;
  for (const std::string &cell : cells) {
    if (&cell != cells.data())
      out += ',';
    if (cell.find_first_of(",\"\r\n") == cell.npos && trim(cell) == cell) {
      out += cell;
      continue;
    }
    out += '"';
    for (char character : cell)
      out.append(character == '"' ? 2 : 1, character);
    out += '"';
  }
  return out + '\n';
}

} // namespace nncc::csv
