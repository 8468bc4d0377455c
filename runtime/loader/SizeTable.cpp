#include "runtime/loader/SizeTable.h"

#include <utility>

namespace nncc {

using schema::Arithmetic;

SizeTable::SizeTable(const schema::EntryT &stored) : sizes(stored.sizes) {
  for (const auto &symbol : stored.symbols) {
    require(symbol->least >= -maxElements && symbol->least <= symbol->most &&
                symbol->most <= maxElements,
            "the range of '{}' is invalid", symbol->name);
    symbols.push_back(*symbol);
  }
  std::vector<bool> isSetInRun(symbols.size());
  for (const auto &control : stored.controls)
    if (control->action == schema::Action::Assign || control->action == schema::Action::Read) {
      require(control->other < symbols.size(), "a control sets a symbol that does not exist");
      isSetInRun[control->other] = true;
    }

  // Evaluating recurses this deep, on a stack that is the host's.
  constexpr int deepest = 256;
  std::vector<int> depths;
  for (const schema::Size &size : sizes) {
    const auto first = static_cast<uint64_t>(size.first()),
               second = static_cast<uint64_t>(size.second());
    if (size.arithmetic() <= Arithmetic::Symbol) {
      const bool isSymbol = size.arithmetic() == Arithmetic::Symbol;
      require(!isSymbol || first < symbols.size(), "a size has a symbol that does not exist");
      depths.push_back(0);
      dependsOnRun.push_back(isSymbol && isSetInRun[first]);
      continue;
    }
    require(size.arithmetic() <= Arithmetic::MAX && std::max(first, second) < depths.size(),
            "a size is malformed");
    depths.push_back(1 + std::max(depths[first], depths[second]));
    require(depths.back() <= deepest, "a size is nested more than {} deep", deepest);
    dependsOnRun.push_back(dependsOnRun[first] || dependsOnRun[second]);
  }
}

std::optional<size_t> SizeTable::symbolAt(uint32_t size) const {
  if (sizes[size].arithmetic() != Arithmetic::Symbol)
    return std::nullopt;
  return sizes[size].first();
}

/// Brackets it if it binds less tightly than `context`.
static void spell(const SizeTable &table, const schema::Size &size, Arithmetic context,
                  std::string &out) {
  // Sizes share their parts, so the text could be exponentially long.
  constexpr size_t longest = 200;
  if (out.size() > longest) {
    out += out.ends_with("...") ? "" : "...";
    return;
  }
  const Arithmetic own = size.arithmetic();
  auto join = [&](const char *open, const char *between, const char *close, Arithmetic inner) {
    out += open;
    spell(table, table.sizes[size.first()], inner, out);
    out += between;
    spell(table, table.sizes[size.second()], inner, out);
    out += close;
  };
  const bool isBracketed =
      context != Arithmetic::Sum && (own != context || own > Arithmetic::Product);
  switch (own) {
  case Arithmetic::Constant:
    out += std::to_string(size.first());
    return;
  case Arithmetic::Symbol:
    out += table.symbols[size.first()].name;
    return;
  case Arithmetic::Min:
  case Arithmetic::Max:
    return join(own == Arithmetic::Min ? "min(" : "max(", ", ", ")", Arithmetic::Sum);
  case Arithmetic::Sum:
  case Arithmetic::Product:
  case Arithmetic::Quotient:
    constexpr const char *signs[] = {" + ", " * ", " / "};
    return join(isBracketed ? "(" : "",
                signs[static_cast<int>(own) - static_cast<int>(Arithmetic::Sum)],
                isBracketed ? ")" : "", own);
  }
}

std::string SizeTable::describe(uint32_t size) const {
  std::string out;
  spell(*this, sizes[size], Arithmetic::Sum, out);
  return out;
}

SizeValues::SizeValues(const SizeTable &table) : table(&table), cache(table.sizes.size()) {
  for (const schema::SymbolT &symbol : table.symbols)
    symbols.push_back(symbol.most);
}

void SizeValues::set(size_t symbol, int64_t value) {
  generation += std::exchange(symbols[symbol], value) != value;
}

int64_t SizeValues::operator[](uint32_t size) {
  if (cache[size].generation != generation)
    cache[size] = {compute(table->sizes[size]), generation};
  return cache[size].value;
}

int64_t SizeValues::compute(const schema::Size &size) {
  if (size.arithmetic() == Arithmetic::Constant)
    return size.first();
  if (size.arithmetic() == Arithmetic::Symbol)
    return symbols[size.first()];
  const int64_t a = (*this)[size.first()], b = (*this)[size.second()];
  switch (size.arithmetic()) {
  case Arithmetic::Sum:
    return checkedAdd(a, b);
  case Arithmetic::Product:
    return checkedMul(a, b);
  case Arithmetic::Quotient:
    return floorDiv(a, b);
  case Arithmetic::Min:
    return std::min(a, b);
  default:
    return std::max(a, b);
  }
}

} // namespace nncc
