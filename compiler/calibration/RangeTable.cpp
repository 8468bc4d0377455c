#include "compiler/calibration/RangeTable.h"

#include "compiler/io/Csv.h"
#include "compiler/io/OutputFile.h"
#include "runtime/core/Error.h"

#include <charconv>
#include <cmath>

namespace nncc {

static float readNumber(const csv::Table &table, const csv::Row &row, const char *column) {
  std::string cell = row.cells[table.column(column)];
  // Ranges are small numbers, so a lone comma is a decimal one, unless it might mark thousands.
  if (size_t comma = cell.find(','); comma != std::string::npos && cell.size() - comma != 4)
    cell[comma] = '.';
  float value = 0;
  auto [end, error] =
      std::from_chars(cell.data() + cell.starts_with('+'), cell.data() + cell.size(), value);
  require(error == std::errc() && end == cell.data() + cell.size() && std::isfinite(value),
          "{}:{}: {} must be a finite number such as -2.5, got '{}'", table.path, row.line, column,
          row.cells[table.column(column)]);
  return value;
}

RangeTable readRangeTable(const std::string &path) {
  csv::Table table(path, {"tensor", "min", "max"});
  RangeTable ranges;
  for (const csv::Row &row : table.rows) {
    std::string name = csv::fromText(row.verbatim[table.column("tensor")]);
    int8::Range range{readNumber(table, row, "min"), readNumber(table, row, "max")};
    require(range.low <= range.high, "{}:{}: min {} is above max {}", path, row.line, range.low,
            range.high);
    require(ranges.insert({name, range}).second, "{}:{}: '{}' is listed twice", path, row.line,
            name);
  }
  return ranges;
}

/// What is left of a name once a spreadsheet or an editor has saved it.
static std::string worn(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('\''), name.size()));
  return csv::normalize(csv::trim(name));
}

std::optional<int8::Range> findRange(const RangeTable &table, const std::string &name) {
  if (table.contains(name))
    return table.lookup(name);
  std::optional<int8::Range> found;
  for (const auto &[listed, range] : table)
    if (worn(listed) == worn(name)) {
      require(!found, "several rows could be for the tensor '{}'; put its exact name in quotes",
              name);
      found = range;
    }
  return found;
}

void writeRangeTable(const RangeTable &table, const std::string &path) {
  io::OutputFile file(path);
  file.write("tensor,min,max\n");
  for (const auto &[name, range] : table)
    file.write(csv::formatRow(
        std::array{csv::asText(name), text("{}", range.low), text("{}", range.high)}));
  file.commit();
}

} // namespace nncc
