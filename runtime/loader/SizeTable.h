#pragma once

#include "runtime/core/TensorInfo.h"
#include "runtime/schema/plan_generated.h"

namespace nncc {

/// How an entry point's sizes follow from its symbols. See the schema.
struct SizeTable {
  SizeTable() = default;
  /// Throws unless each size refers only to symbols and to earlier sizes.
  explicit SizeTable(const schema::EntryT &stored);

  /// The symbol that a size is, if it is no more than that.
  std::optional<size_t> symbolAt(uint32_t size) const;
  /// Such as "(height + 1) / 2", where a quotient is rounded down. A long one ends in dots.
  std::string describe(uint32_t size) const;

  std::vector<schema::SymbolT> symbols;
  std::vector<schema::Size> sizes;
  /// For each size, whether it is known only once steps have run.
  std::vector<bool> dependsOnRun;
};

/// The symbols' present values, and the sizes that follow from them.
class SizeValues {
public:
  /// Each symbol starts at its most.
  explicit SizeValues(const SizeTable &table);

  int64_t symbol(size_t number) const { return symbols[number]; }
  void set(size_t symbol, int64_t value);
  /// Throws if it overflows.
  int64_t operator[](uint32_t size);

private:
  struct Cached {
    int64_t value = 0;
    uint64_t generation = 0;
  };
  int64_t compute(const schema::Size &size);

  const SizeTable *table;
  Shape symbols;
  std::vector<Cached> cache;
  uint64_t generation = 1;
};

} // namespace nncc
