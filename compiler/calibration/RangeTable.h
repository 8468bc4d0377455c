#pragma once

#include "passes/quantize/Range.h"

#include "llvm/ADT/MapVector.h"

#include <map>
#include <optional>
#include <string>

namespace nncc {

/// Each tensor's range by name, in the graph's order. As a file it is CSV with the columns
/// `tensor`, `min` and `max`.
using RangeTable = llvm::MapVector<std::string, int8::Range, std::map<std::string, unsigned>>;

RangeTable readRangeTable(const std::string &path);
/// By the exact name, or else by the only one that differs just in the spaces at its ends.
std::optional<int8::Range> findRange(const RangeTable &table, const std::string &name);
/// The names and the numbers read back exactly.
void writeRangeTable(const RangeTable &table, const std::string &path);

} // namespace nncc
