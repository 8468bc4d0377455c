// How large and how small a size can be.

#include "dialects/sizes/Size.h"

#include <cmath>

namespace nncc {

using Atom = Size::Atom;

static Interval multiply(Interval a, Interval b) {
  auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  auto [least, most] = std::minmax({times(a.least, b.least), times(a.least, b.most),
                                    times(a.most, b.least), times(a.most, b.most)});
  return {least, most};
}

/// As if no two terms had a symbol in common.
static double mostTermByTerm(const Size &size) {
  double most = size.offset;
  for (const Size::Term &term : size.terms) {
    Interval product(term.coefficient, term.coefficient);
    for (const auto &factor : term.factors)
      product = multiply(product, factor->bounds);
    most += product.most;
  }
  return most;
}

static bool canOpen(const Size::Term &term) {
  const Atom &atom = *term.factors[0];
  return term.factors.size() == 1 && atom.kind != Atom::Variable &&
         (atom.kind != Atom::Quotient || atom.second.isFixed());
}

/// Opens quotients, minima and maxima, so that what they share with other terms cancels.
static double mostOf(const Size &size, int openingsLeft) {
  const double plain = mostTermByTerm(size);
  // The last is the most deeply nested.
  auto last = std::find_if(size.terms.rbegin(), size.terms.rend(), canOpen);
  if (size.terms.size() < 2 || last == size.terms.rend() || openingsLeft == 0)
    return plain;
  const Atom &atom = *last->factors[0];
  const int64_t coefficient = last->coefficient;
  Size rest = size;
  rest.terms.erase(rest.terms.begin() + (size.terms.rend() - last - 1));

  if (atom.kind == Atom::Quotient) {
    const int64_t divisor = atom.second.fixed();
    const Size dividend = coefficient > 0 ? atom.first : atom.first - (divisor - 1);
    const double scaled = mostOf(rest * divisor + dividend * coefficient, openingsLeft - 1);
    return std::min(plain, std::floor(scaled / divisor));
  }
  const double first = mostOf(rest + atom.first * coefficient, openingsLeft - 1),
               second = mostOf(rest + atom.second * coefficient, openingsLeft - 1);
  const bool isBelowBoth = (atom.kind == Atom::Min) == (coefficient > 0);
  return std::min(plain, isBelowBoth ? std::min(first, second) : std::max(first, second));
}

Interval Size::bounds() const {
  if (isFixed())
    return Interval(offset, offset);
  constexpr int openings = 6;
  return {-mostOf(-*this, openings), mostOf(*this, openings)};
}

std::vector<Size::Replacement> samplesOf(const std::set<Symbol> &symbols) {
  std::vector<Size::Replacement> samples;
  auto shareOf = [](const Symbol &symbol, double share) {
    return std::max<int64_t>(std::llround(symbol.most * share), symbol.least);
  };
  // Some are awkward shares, since kernels treat what a tile leaves over apart.
  for (double share : {1.0, 0.97, 0.875, 0.71, 0.5, 0.33, 0.25, 0.125, 0.06, 0.02})
    samples.emplace_back([=](const Symbol &symbol) { return shareOf(symbol, share); });
  samples.emplace_back([](const Symbol &symbol) { return symbol.most - 1; });
  constexpr size_t mostVariedAlone = 4;
  for (size_t count = 0; const Symbol &alone : symbols) {
    if (++count > mostVariedAlone)
      break;
    for (int64_t small : {alone.least, int64_t{1}, int64_t{2}, int64_t{7}, alone.most / 8})
      samples.emplace_back([=](const Symbol &symbol) {
        return symbol == alone ? std::clamp(small, symbol.least, symbol.most) : symbol.most;
      });
  }
  return samples;
}

} // namespace nncc
