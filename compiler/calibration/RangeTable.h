#pragma once

#include "passes/quantize/Selection.h"

#include "llvm/ADT/MapVector.h"

namespace nncc {

/// Each tensor's range by name, in the graph's order. As a file it is CSV with the columns
/// `tensor`, `min` and `max`.
using RangeTable = llvm::MapVector<std::string, int8::Range, std::map<std::string, unsigned>>;

RangeTable readRangeTable(const std::string &path);
/// The numbers read back exactly.
void writeRangeTable(const RangeTable &table, const std::string &path);

/// The tensors of a float function that need ranges, by the names that a table has for them: that
/// of the last node that each comes from, with "#2" and so on after repeats.
std::vector<std::pair<std::string, Value>> nameTensors(FuncOp function);

} // namespace nncc
