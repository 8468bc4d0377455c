#include "runtime/core/Suggest.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace nncc {

/// Levenshtein's, ignoring case.
static size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (unsigned char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      size_t replaced =
          diagonal + (std::tolower(letter) != std::tolower(static_cast<unsigned char>(to[i])));
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

std::string suggestName(std::string_view name, std::span<const std::string> candidates) {
  auto distance = [&](std::string_view candidate) { return editDistance(name, candidate); };
  auto nearest = std::ranges::min_element(candidates, {}, distance);
  if (nearest == candidates.end() || distance(*nearest) > name.size() / 2 + 1)
    return "";
  return text("; did you mean '{}'?", *nearest);
}

} // namespace nncc
