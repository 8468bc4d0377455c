#include "tools/nncc-pack/ProblemFile.h"

#include "compiler/io/OutputFile.h"
#include "runtime/core/Error.h"

#include <algorithm>
#include <charconv>

namespace nncc::memory {

ProblemFile::ProblemFile(const std::string &path) : table(path, {"lower", "upper", "size"}) {
  size_t lower = table.column("lower"), upper = table.column("upper"), size = table.column("size");
  for (const csv::Row &row : table.rows) {
    Buffer buffer{readInteger(row, lower), readInteger(row, upper), readInteger(row, size)};
    require(buffer.size >= 0, "{}:{}: size {} is negative", path, row.line, buffer.size);
    require(buffer.lower <= buffer.upper, "{}:{}: upper {} is before lower {}", path, row.line,
            buffer.upper, buffer.lower);
    parsed.push_back(buffer);
  }
  if (endsWithTotals())
    fail("{}:{}: this row holds totals, not a buffer: remove it", path, table.rows.back().line);
}

/// A spreadsheet's row of sums would otherwise pass for one very large buffer.
bool ProblemFile::endsWithTotals() const {
  auto isLabel = [](const std::string &cell) { return csv::isNamed(cell.substr(0, 5), "total"); };
  if (table.rows.size() < 3 || std::ranges::none_of(table.rows.back().cells, isLabel))
    return false;
  int64_t rest = parsed.back().size;
  for (size_t row = 0; row + 1 < table.rows.size() && rest >= 0; ++row)
    rest -= parsed[row].size;
  return rest == 0;
}

int64_t ProblemFile::readInteger(const csv::Row &row, size_t column) const {
  const std::string &cell = row.cells[column];
  const std::string &name = table.header.cells[column];
  require(!cell.empty(), "{}:{}: {} is missing", table.path, row.line, name);

  const char *end = cell.data() + cell.size();
  bool hasPlus = cell.starts_with('+') && !cell.starts_with("+-");
  int64_t value = 0;
  auto [stop, error] = std::from_chars(cell.data() + hasPlus, end, value);
  require(error != std::errc::result_out_of_range, "{}:{}: {} {} does not fit in 64 bits",
          table.path, row.line, name, cell);
  // Spreadsheets and pandas write 64 as 64.0 or 64.00, but 64.000 may mean 64 thousand.
  std::string_view tail(stop, end);
  bool isWhole = tail.empty() || tail == ".0" || tail == ".00" || tail == ",0" || tail == ",00";
  require(error == std::errc() && isWhole,
          "{}:{}: {} must be a whole number in plain digits, got '{}'", table.path, row.line, name,
          cell);
  return value;
}

void ProblemFile::writeSolved(const std::string &outputPath, const Packing &packing) const {
  size_t column = table.findColumn("offset").value_or(table.header.cells.size());
  std::string contents;
  auto append = [&](std::vector<std::string> cells, std::string offset) {
    cells.resize(std::max(cells.size(), column + 1));
    cells[column] = std::move(offset);
    contents += csv::formatRow(cells);
  };
  append(table.header.cells, "offset");
  for (size_t row = 0; row < table.rows.size(); ++row)
    append(table.rows[row].cells, std::to_string(packing.offsets[row]));

  io::OutputFile file(outputPath);
  file.write(contents);
  file.commit();
}

} // namespace nncc::memory
