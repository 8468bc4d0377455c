#pragma once

#include "compiler/io/Csv.h"
#include "passes/memory/search/Packing.h"

namespace nncc::memory {

/// A packing problem as a table with the columns `lower`, `upper` and `size`, among any others.
/// Failures throw `Error`.
class ProblemFile {
public:
  explicit ProblemFile(const std::string &path);

  std::span<const Buffer> buffers() const { return parsed; }

  /// Writes the same table with an `offset` column, which replaces any that it had.
  void writeSolved(const std::string &outputPath, const Packing &packing) const;

private:
  bool endsWithTotals() const;
  int64_t readInteger(const csv::Row &row, size_t column) const;

  csv::Table table;
  /// One for each of the table's rows.
  std::vector<Buffer> parsed;
};

} // namespace nncc::memory
