#pragma once

#include "dialects/sizes/Size.h"
#include "runtime/schema/plan_generated.h"

#include <map>

namespace nncc {

/// Fills an entry point's tables of symbols and sizes. What is asked for twice is stored once.
class SizeWriter {
public:
  explicit SizeWriter(schema::EntryT &entry) : entry(entry) {}

  uint32_t numberOf(const Size &size);
  /// None if they are all fixed.
  std::vector<uint32_t> numbersOf(const Sizes &sizes);
  uint32_t numberOf(const Symbol &symbol);
  /// Another symbol with the same name and range, and the size that is it.
  std::pair<uint32_t, uint32_t> addTwinOf(const Symbol &symbol);

private:
  uint32_t add(schema::Arithmetic arithmetic, int64_t first, int64_t second = 0);
  uint32_t numberOf(const Size::Atom &atom);
  uint32_t combine(schema::Arithmetic arithmetic, std::span<const uint32_t> parts);

  schema::EntryT &entry;
  std::map<Symbol, uint32_t> symbols;
  std::map<std::tuple<schema::Arithmetic, int64_t, int64_t>, uint32_t> sizes;
};

/// Adds a table to a list of them.
template <typename T>
T &append(std::vector<std::unique_ptr<T>> &list) {
  return *list.emplace_back(std::make_unique<T>());
}

} // namespace nncc
