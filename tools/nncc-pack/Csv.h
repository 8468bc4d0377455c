#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nncc::csv {

struct Row {
  /// Where the row starts, counted from 1.
  int line;
  std::vector<std::string> cells;
};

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

/// One line of RFC 4180 text.
std::string formatRow(std::span<const std::string> cells);

} // namespace nncc::csv
