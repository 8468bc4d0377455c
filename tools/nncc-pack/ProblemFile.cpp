#include "tools/nncc-pack/ProblemFile.h"

#include "runtime/core/Error.h"
#include "runtime/io/OutputFile.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>

namespace nncc::memory {

static std::string readFile(const std::string &path) {
  std::ifstream stream(path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 4096> block{}; stream;)
    bytes.append(block.data(), stream.read(block.data(), block.size()).gcount());
  require(stream.eof(), "{}: cannot be read: {}", path, std::strerror(errno));
  return bytes;
}

static bool isNamed(std::string_view cell, std::string_view name) {
  return std::ranges::equal(cell, name, {}, [](unsigned char c) { return std::tolower(c); });
}

ProblemFile::ProblemFile(std::string inputPath) : path(std::move(inputPath)) {
  std::string contents = csv::normalize(readFile(path));
  csv::Reader reader = readHeader(contents);
  size_t lower = requireColumn("lower");
  size_t upper = requireColumn("upper");
  size_t size = requireColumn("size");

  while (!reader.atEnd()) {
    csv::Row row = reader.next();
    if (row.cells.empty() || row.cells == header.cells)
      continue;
    require(row.cells.size() <= header.cells.size(), "{}:{}: the row has {} cells, the header {}",
            path, row.line, row.cells.size(), header.cells.size());
    row.cells.resize(header.cells.size());
    Buffer buffer{readInteger(row, lower), readInteger(row, upper), readInteger(row, size)};
    require(buffer.size >= 0, "{}:{}: size {} is negative", path, row.line, buffer.size);
    require(buffer.lower <= buffer.upper, "{}:{}: upper {} is before lower {}", path, row.line,
            buffer.upper, buffer.lower);
    parsed.push_back(buffer);
    rows.push_back(std::move(row));
  }
  if (endsWithTotals())
    fail("{}:{}: this row holds totals, not a buffer: remove it", path, rows.back().line);
}

/// A spreadsheet's row of sums would otherwise pass for one very large buffer.
bool ProblemFile::endsWithTotals() const {
  auto isLabel = [](const std::string &cell) { return isNamed(cell.substr(0, 5), "total"); };
  if (rows.size() < 3 || std::ranges::none_of(rows.back().cells, isLabel))
    return false;
  int64_t rest = parsed.back().size;
  for (size_t row = 0; row + 1 < rows.size() && rest >= 0; ++row)
    rest -= parsed[row].size;
  return rest == 0;
}

/// The header is the first line that names most of the columns, under any delimiter. That skips
/// titles and comments, and settles the delimiter without guessing.
csv::Reader ProblemFile::readHeader(std::string_view contents) {
  for (int line = 1; !contents.empty(); ++line) {
    std::string_view first = contents.substr(0, contents.find('\n') + 1);
    // A stray quote in a title is no fault.
    if (std::ranges::count(first, '"') % 2 == 0) {
      for (char delimiter : {',', ';', '\t', '|'}) {
        csv::Reader reader(path, contents, delimiter, line);
        header = reader.next();
        if (!!findColumn("lower") + !!findColumn("upper") + !!findColumn("size") >= 2)
          return reader;
      }
    }
    contents.remove_prefix(first.size());
  }
  fail("{}:1: expected a header with the columns 'lower', 'upper' and 'size'", path);
}

std::optional<size_t> ProblemFile::findColumn(std::string_view name) const {
  std::optional<size_t> found;
  for (size_t column = 0; column < header.cells.size(); ++column) {
    if (!isNamed(header.cells[column], name))
      continue;
    require(!found, "{}:{}: two columns are named '{}'", path, header.line, name);
    found = column;
  }
  return found;
}

size_t ProblemFile::requireColumn(std::string_view name) const {
  std::optional<size_t> column = findColumn(name);
  require(column.has_value(), "{}:{}: the header has no column '{}'", path, header.line, name);
  return *column;
}

int64_t ProblemFile::readInteger(const csv::Row &row, size_t column) const {
  const std::string &cell = row.cells[column];
  const std::string &name = header.cells[column];
  require(!cell.empty(), "{}:{}: {} is missing", path, row.line, name);

  const char *end = cell.data() + cell.size();
  bool hasPlus = cell.starts_with('+') && !cell.starts_with("+-");
  int64_t value = 0;
  auto [stop, error] = std::from_chars(cell.data() + hasPlus, end, value);
  require(error != std::errc::result_out_of_range, "{}:{}: {} {} does not fit in 64 bits", path,
          row.line, name, cell);
  // Spreadsheets and pandas write 64 as 64.0 or 64.00, but 64.000 may mean 64 thousand.
  std::string_view tail(stop, end);
  bool isWhole = tail.empty() || tail == ".0" || tail == ".00" || tail == ",0" || tail == ",00";
  require(error == std::errc() && isWhole,
          "{}:{}: {} must be a whole number in plain digits, got '{}'", path, row.line, name, cell);
  return value;
}

void ProblemFile::writeSolved(const std::string &outputPath, const Packing &packing) const {
  size_t column = findColumn("offset").value_or(header.cells.size());
  std::string contents;
  auto append = [&](std::vector<std::string> cells, std::string offset) {
    cells.resize(std::max(cells.size(), column + 1));
    cells[column] = std::move(offset);
    contents += csv::formatRow(cells);
  };
  append(header.cells, "offset");
  for (size_t row = 0; row < rows.size(); ++row)
    append(rows[row].cells, std::to_string(packing.offsets[row]));

  io::OutputFile file(outputPath);
  file.write(contents);
  file.commit();
}

} // namespace nncc::memory
