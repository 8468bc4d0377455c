#include "compiler/SizeWriter.h"

namespace nncc {

using schema::Arithmetic;

uint32_t SizeWriter::add(Arithmetic arithmetic, int64_t first, int64_t second) {
  auto [place, isNew] = sizes.try_emplace({arithmetic, first, second}, entry.sizes.size());
  if (isNew)
    entry.sizes.emplace_back(first, second, arithmetic);
  return place->second;
}

std::pair<uint32_t, uint32_t> SizeWriter::addTwinOf(const Symbol &symbol) {
  append(entry.symbols) = {{}, symbol.name, symbol.least, symbol.most};
  const uint32_t number = entry.symbols.size() - 1;
  return {number, add(Arithmetic::Symbol, number)};
}

uint32_t SizeWriter::numberOf(const Symbol &symbol) {
  if (!symbols.contains(symbol))
    symbols[symbol] = addTwinOf(symbol).first;
  return symbols[symbol];
}

uint32_t SizeWriter::numberOf(const Size::Atom &atom) {
  if (atom.kind == Size::Atom::Variable)
    return add(Arithmetic::Symbol, numberOf(atom.symbol));
  const uint32_t first = numberOf(atom.first), second = numberOf(atom.second);
  return add(atom.kind == Size::Atom::Quotient ? Arithmetic::Quotient
             : atom.kind == Size::Atom::Min    ? Arithmetic::Min
                                               : Arithmetic::Max,
             first, second);
}

/// By halves, which keeps a long sum shallow.
uint32_t SizeWriter::combine(Arithmetic arithmetic, std::span<const uint32_t> parts) {
  if (parts.size() == 1)
    return parts[0];
  const uint32_t first = combine(arithmetic, parts.first(parts.size() / 2)),
                 second = combine(arithmetic, parts.subspan(parts.size() / 2));
  return add(arithmetic, first, second);
}

uint32_t SizeWriter::numberOf(const Size &size) {
  std::vector<uint32_t> terms;
  for (const Size::Term &term : size.terms) {
    std::vector<uint32_t> factors;
    if (term.coefficient != 1)
      factors.push_back(add(Arithmetic::Constant, term.coefficient));
    for (const auto &factor : term.factors)
      factors.push_back(numberOf(*factor));
    terms.push_back(combine(Arithmetic::Product, factors));
  }
  if (size.offset != 0 || terms.empty())
    terms.push_back(add(Arithmetic::Constant, size.offset));
  return combine(Arithmetic::Sum, terms);
}

std::vector<uint32_t> SizeWriter::numbersOf(const Sizes &list) {
  std::vector<uint32_t> numbers;
  if (!list.isFixed())
    for (const Size &size : list)
      numbers.push_back(numberOf(size));
  return numbers;
}

} // namespace nncc
