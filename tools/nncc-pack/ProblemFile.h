#pragma once

#include "passes/memory/search/Packing.h"
#include "tools/nncc-pack/Csv.h"

namespace nncc::memory {

/// A packing problem as a table with the columns `lower`, `upper` and `size`, among any others.
/// Failures throw `Error`.
class ProblemFile {
public:
  explicit ProblemFile(std::string path);

  std::span<const Buffer> buffers() const { return parsed; }

  /// Writes the same table with an `offset` column, which replaces any that it had.
  void writeSolved(const std::string &outputPath, const Packing &packing) const;

private:
  csv::Reader readHeader(std::string_view contents);
  std::optional<size_t> findColumn(std::string_view name) const;
  size_t requireColumn(std::string_view name) const;
  int64_t readInteger(const csv::Row &row, size_t column) const;
  bool endsWithTotals() const;

  std::string path;
  csv::Row header{};
  std::vector<csv::Row> rows;
  std::vector<Buffer> parsed;
};

} // namespace nncc::memory
