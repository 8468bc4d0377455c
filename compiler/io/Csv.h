#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nncc::csv {

struct Row {
  /// Where the row starts, counted from 1.
  int line;
  std::vector<std::string> cells;
  /// The same, with any spaces that stood inside their quotes.
  std::vector<std::string> verbatim;
};

/// Without the spaces around it.
std::string_view trim(std::string_view cell);

/// Removes a byte order mark, turns UTF-16 into UTF-8, and ends every line with a line feed.
/// Other encodings pass through unchanged.
std::string normalize(std::string_view bytes);

/// Reads normalized text one row at a time.
class Reader {
public:
  /// `path` is for messages.
  Reader(std::string_view path, std::string_view rest, char delimiter, int line = 1)
      : path(path), rest(rest), delimiter(delimiter), line(line) {}

  bool atEnd() const { return rest.empty(); }

  /// Cells lose their quotes and the spaces around them, and empty cells at the end are dropped.
  /// Throws `Error` if a quote is never closed.
  Row next();

private:
  std::string nextCell();
  std::string nextQuoted();

  std::string_view path, rest;
  char delimiter;
  int line;
};

/// Whether `cell` is the lower-case `name`, in any case.
bool isNamed(std::string_view cell, std::string_view name);

/// A whole file with named columns. Failures throw `Error`, naming the file and the line.
class Table {
public:
  /// The header is the first line that has most of `names`, under any delimiter. That skips titles
  /// and comments, and settles the delimiter without guessing.
  Table(std::string path, std::initializer_list<std::string_view> names);

  std::optional<size_t> findColumn(std::string_view name) const;
  size_t column(std::string_view name) const;

  std::string path;
  Row header;
  /// Each has as many cells as the header. Empty rows and repeats of the header are left out.
  std::vector<Row> rows;

private:
  Reader readHeader(std::string_view contents, std::initializer_list<std::string_view> names);
};

/// Puts an apostrophe before what a spreadsheet would take for a formula.
std::string asText(const std::string &value);
/// Undoes `asText`.
std::string fromText(const std::string &cell);

/// One line of RFC 4180 text.
std::string formatRow(std::span<const std::string> cells);

} // namespace nncc::csv
