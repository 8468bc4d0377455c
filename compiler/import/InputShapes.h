#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

/// What the user says of the inputs' sizes.
namespace nncc {

/// Both ends belong to it.
struct SizeRange {
  int64_t least, most;

  bool operator==(const SizeRange &) const = default;
};

using InputShapes = std::map<std::string, std::vector<SizeRange>>;

/// A range, or a formula in other symbols.
using Dimension = std::variant<SizeRange, std::string>;
/// By the model's own symbols.
using Dimensions = std::map<std::string, Dimension>;

/// What an axis with no symbol of its own is called.
inline std::string nameOfAxis(const std::string &input, size_t axis) {
  return input + "[" + std::to_string(axis) + "]";
}

} // namespace nncc
