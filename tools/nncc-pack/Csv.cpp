#include "tools/nncc-pack/Csv.h"

#include "runtime/core/Error.h"

#include <algorithm>

namespace nncc::csv {

static void appendUtf8(std::string &out, char32_t code) {
  int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  char32_t lead = tail == 0 ? 0 : 0xff80 >> tail;
  out += static_cast<char>(lead | (code >> (6 * tail)));
  while (tail-- > 0)
    out += static_cast<char>(0x80 | ((code >> (6 * tail)) & 0x3f));
}

static std::string fromUtf16(std::string_view bytes, bool bigEndian) {
  auto unit = [&](size_t at) -> char32_t {
    return static_cast<uint8_t>(bytes[at + !bigEndian]) << 8 |
           static_cast<uint8_t>(bytes[at + bigEndian]);
  };
  std::string out;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xfc00) == 0xd800 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    }
    appendUtf8(out, code);
  }
  return out;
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

static std::string_view trim(std::string_view cell) {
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
  if (trim(bare()).starts_with('"')) {
    rest.remove_prefix(rest.find('"'));
    cell = nextQuoted();
  }
  std::string_view tail = bare();
  rest.remove_prefix(tail.size());
  return std::string(trim(cell.append(tail)));
}

Row Reader::next() {
  Row row{line, {}};
  for (bool more = true; more; rest.remove_prefix(1)) {
    row.cells.push_back(nextCell());
    more = rest.front() != '\n';
  }
  ++line;
  while (!row.cells.empty() && row.cells.back().empty())
    row.cells.pop_back();
  return row;
}

std::string formatRow(std::span<const std::string> cells) {
  std::string out;
  for (const std::string &cell : cells) {
    if (&cell != cells.data())
      out += ',';
    if (cell.find_first_of(",\"\n") == cell.npos) {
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
