#pragma once

#include "passes/quantize/Range.h"

#include "llvm/ADT/MapVector.h"

#include <map>
#include <string>

namespace nncc {

/// Each tensor's range by name, in the graph's order. As a file it is CSV with the columns
/// `tensor`, `min` and `max`.
using RangeTable = llvm::MapVector<std::string, int8::Range, std::map<std::string, unsigned>>;

RangeTable readRangeTable(const std::string &path);
/// The numbers read back exactly.
void writeRangeTable(const RangeTable &table, const std::string &path);

} // namespace nncc
