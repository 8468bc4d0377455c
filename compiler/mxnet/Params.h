#pragma once

#include "runtime/core/Array.h"

#include <functional>
#include <map>

namespace nncc::mxnet {

/// The arrays of a .params or .npz file, by name and without `arg:` or `aux:` prefixes.
struct Params {
  /// An array is decoded when it is asked for, and holds memory only while the result lives.
  std::map<std::string, std::function<Array()>> arrays;
  /// A float type other than float32 in which some are stored, if there is one.
  std::optional<StoredType> convertedType;

  /// Throws, naming the file.
  static Params read(const std::string &path);
};

bool looksLikeParams(std::string_view contents);

/// The weights files that belong to a symbol file, from the earliest epoch to the latest.
std::vector<std::string> findParamsBeside(const std::string &symbolPath);

} // namespace nncc::mxnet
