// The arithmetic of sizes, and their normal form.

#include "dialects/sizes/Size.h"

#include <cmath>
#include <numeric>

namespace nncc {

using Atom = Size::Atom;
using Term = Size::Term;
using Factor = std::shared_ptr<const Atom>;

static std::strong_ordering compareAtoms(const Factor &a, const Factor &b) {
  if (a == b)
    return std::strong_ordering::equal;
  if (auto order =
          std::tie(a->depth, a->kind, a->symbol) <=> std::tie(b->depth, b->kind, b->symbol);
      order != 0)
    return order;
  auto order = Size::compare(a->first, b->first);
  return order != 0 ? order : Size::compare(a->second, b->second);
}

static bool isBefore(const Factor &a, const Factor &b) { return compareAtoms(a, b) < 0; }

/// By degree first, so that multiplying keeps the order.
static std::strong_ordering compareFactors(const Term &a, const Term &b) {
  if (a.factors.size() != b.factors.size())
    return a.factors.size() <=> b.factors.size();
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(),
                                                b.factors.begin(), b.factors.end(), compareAtoms);
}

std::strong_ordering Size::compare(const Size &a, const Size &b) {
  auto order = std::lexicographical_compare_three_way(
      a.terms.begin(), a.terms.end(), b.terms.begin(), b.terms.end(),
      [](const Term &x, const Term &y) {
        auto byFactors = compareFactors(x, y);
        return byFactors != 0 ? byFactors : x.coefficient <=> y.coefficient;
      });
  return order != 0 ? order : a.offset <=> b.offset;
}

static void addTerm(Size &sum, Term term) {
  if (term.factors.empty()) {
    sum.offset = checkedAdd(sum.offset, term.coefficient);
    return;
  }
  auto place = std::ranges::lower_bound(
      sum.terms, term, [](const Term &a, const Term &b) { return compareFactors(a, b) < 0; });
  if (place == sum.terms.end() || compareFactors(*place, term) != 0)
    place = sum.terms.insert(place, std::move(term));
  else
    place->coefficient = checkedAdd(place->coefficient, term.coefficient);
  if (place->coefficient == 0)
    sum.terms.erase(place);
  constexpr size_t mostTerms = 10'000;
  require(sum.terms.size() <= mostTerms, "a size has more than {} terms", mostTerms);
}

static Size sizeOfTerm(Term term) {
  Size size;
  addTerm(size, std::move(term));
  return size;
}

static std::vector<Term> allTermsOf(const Size &size) {
  std::vector<Term> all = size.terms;
  if (size.offset != 0)
    all.insert(all.begin(), {{}, size.offset});
  return all;
}

Size operator+(const Size &a, const Size &b) {
  Size sum = a;
  sum.offset = checkedAdd(a.offset, b.offset);
  for (const Term &term : b.terms)
    addTerm(sum, term);
  return sum;
}

Size operator*(const Size &a, const Size &b) {
  if (a.isFixed() && b.isFixed())
    return checkedMul(a.offset, b.offset);
  Size product;
  for (const Term &x : allTermsOf(a))
    for (const Term &y : allTermsOf(b)) {
      Term term{{}, checkedMul(x.coefficient, y.coefficient)};
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), isBefore);
      addTerm(product, std::move(term));
    }
  return product;
}

std::optional<Size> Size::exactQuotient(const Size &divisor) const {
  if (divisor == 0)
    return std::nullopt;
  const Term leading = allTermsOf(divisor).back();
  Size quotient;
  for (Size rest = *this; rest != 0;) {
    const Term next = allTermsOf(rest).back();
    if (!std::ranges::includes(next.factors, leading.factors, isBefore))
      return std::nullopt;
    Term term{{}, floorDiv(next.coefficient, leading.coefficient)};
    if (checkedMul(term.coefficient, leading.coefficient) != next.coefficient)
      return std::nullopt;
    std::ranges::set_difference(next.factors, leading.factors, std::back_inserter(term.factors),
                                isBefore);
    quotient += sizeOfTerm(term);
    rest -= sizeOfTerm(term) * divisor;
  }
  return quotient;
}

static double plannedValueOf(const Size &size) {
  double sum = size.offset;
  for (const Term &term : size.terms) {
    double product = term.coefficient;
    for (const Factor &factor : term.factors)
      product *= factor->planned;
    sum += product;
  }
  return sum;
}

static int depthOf(const Size &size) {
  int depth = 0;
  for (const Term &term : size.terms)
    for (const Factor &factor : term.factors)
      depth = std::max(depth, factor->depth);
  return depth;
}

static Size sizeOfAtom(Atom atom) {
  if (atom.bounds.least == atom.bounds.most)
    return static_cast<int64_t>(atom.bounds.least);
  return sizeOfTerm({{std::make_shared<Atom>(std::move(atom))}, 1});
}

static Size combine(Atom::Kind kind, const Size &a, const Size &b, Interval bounds,
                    double planned) {
  constexpr int deepest = 32;
  const int depth = 1 + std::max(depthOf(a), depthOf(b));
  require(depth <= deepest, "a size is nested more than {} deep", deepest);
  return sizeOfAtom({kind, {}, a, b, bounds, planned, depth});
}

Size Size::of(Symbol symbol) {
  auto widen = [](int64_t end) -> double {
    return std::abs(end) >= Symbol::unbounded ? std::copysign(INFINITY, end) : end;
  };
  const Interval bounds{widen(symbol.least), widen(symbol.most)};
  return sizeOfAtom({Atom::Variable,
                     std::move(symbol),
                     {},
                     {},
                     bounds,
                     std::isfinite(bounds.most) ? bounds.most : 0,
                     0});
}

/// The atom that `size` is, but for its offset.
static const Atom *loneAtomOf(const Size &size) {
  bool isLone =
      size.terms.size() == 1 && size.terms[0].coefficient == 1 && size.terms[0].factors.size() == 1;
  return isLone ? size.terms[0].factors[0].get() : nullptr;
}

static Size quotientOf(const Size &a, const Size &b) {
  const Interval x = a.bounds(), y = b.bounds();
  const double largest = std::max(std::abs(x.least), std::abs(x.most));
  Interval bounds{-largest, largest};
  if (y.least >= 0) {
    const double fewest = std::max(y.least, 1.0);
    bounds = {std::floor(x.least / (x.least < 0 ? fewest : y.most)),
              std::floor(x.most / (x.most < 0 ? y.most : fewest))};
    if (y.least == 0 || !std::isfinite(y.most))
      bounds = {std::min(bounds.least, x.least < 0 ? -1.0 : 0.0), std::max(bounds.most, 0.0)};
  }
  const double divisor = plannedValueOf(b);
  return combine(Atom::Quotient, a, b, bounds,
                 divisor == 0 ? 0 : std::floor(plannedValueOf(a) / divisor));
}

Size floorDiv(const Size &a, const Size &b) {
  if (b.isFixed() && (a.isFixed() || b.offset == 0))
    return floorDiv(a.offset, b.offset);
  if (std::optional<Size> exact = a.exactQuotient(b))
    return *exact;
  if (!b.isFixed())
    return quotientOf(a, b);
  if (b.offset < 0)
    return floorDiv(-a, -b);

  // Whole multiples of the divisor come out, and a factor that the rest shares with it cancels.
  Size whole = floorDiv(a.offset, b.offset), rest;
  int64_t common = b.offset;
  for (const Term &term : a.terms) {
    if (term.coefficient % b.offset == 0) {
      addTerm(whole, {term.factors, term.coefficient / b.offset});
    } else {
      addTerm(rest, term);
      common = std::gcd(common, term.coefficient);
    }
  }
  if (rest.isFixed())
    return whole;
  rest = *rest.exactQuotient(common) + (a.offset - whole.offset * b.offset) / common;
  const int64_t divisor = b.offset / common;
  if (const Atom *inner = loneAtomOf(rest);
      inner && inner->kind == Atom::Quotient && inner->second.isFixed())
    return whole + floorDiv(inner->first + inner->second * rest.offset, inner->second * divisor);
  return whole + quotientOf(rest, divisor);
}

static Size extreme(Atom::Kind kind, const Size &a, const Size &b) {
  const bool isMin = kind == Atom::Min;
  auto pick = [&](auto x, auto y) { return isMin ? std::min(x, y) : std::max(x, y); };
  if (a.isFixed() && b.isFixed())
    return pick(a.offset, b.offset);
  if (isAtMost(a, b))
    return isMin ? a : b;
  if (isAtMost(b, a))
    return isMin ? b : a;
  const Interval x = a.bounds(), y = b.bounds();
  const auto [first, second] = std::minmax(a, b, Size::Before());
  return combine(kind, first, second, {pick(x.least, y.least), pick(x.most, y.most)},
                 pick(plannedValueOf(a), plannedValueOf(b)));
}

Size min(const Size &a, const Size &b) { return extreme(Atom::Min, a, b); }
Size max(const Size &a, const Size &b) { return extreme(Atom::Max, a, b); }

int64_t Size::fixed() const {
  if (!isFixed())
    throw Refusal(text(
        "it needs a fixed size, but gets {}; give that one value with --dim or --shape", str()));
  return offset;
}

static int64_t toInteger(double value, const Size &size) {
  // Up to here, a double holds every whole number.
  constexpr double largest = 0x1p53;
  if (!(std::abs(value) <= largest))
    fail("the size {} can be too large; narrow its range with --dim or --bound", size.str());
  return static_cast<int64_t>(value);
}

int64_t Size::planned() const {
  return isFixed() ? offset : toInteger(plannedValueOf(*this), *this);
}
int64_t Size::most() const { return isFixed() ? offset : toInteger(bounds().most, *this); }

const Symbol *Size::asSymbol() const {
  const Atom *atom = offset == 0 ? loneAtomOf(*this) : nullptr;
  return atom && atom->kind == Atom::Variable ? &atom->symbol : nullptr;
}

void Size::collectSymbols(std::set<Symbol> &symbols) const {
  for (const Term &term : terms)
    for (const Factor &factor : term.factors) {
      if (factor->kind == Atom::Variable)
        symbols.insert(factor->symbol);
      factor->first.collectSymbols(symbols);
      factor->second.collectSymbols(symbols);
    }
}

bool Size::mentions(const Symbol &symbol) const {
  std::set<Symbol> symbols;
  collectSymbols(symbols);
  return symbols.contains(symbol);
}

static Size substituteIn(const Atom &atom, const Size::Replacement &replace) {
  if (atom.kind == Atom::Variable)
    return replace(atom.symbol);
  const Size a = atom.first.substitute(replace), b = atom.second.substitute(replace);
  return atom.kind == Atom::Quotient ? floorDiv(a, b) : extreme(atom.kind, a, b);
}

Size Size::substitute(const Replacement &replace) const {
  Size sum = offset;
  for (const Term &term : terms) {
    Size product = term.coefficient;
    for (const Factor &factor : term.factors)
      product *= substituteIn(*factor, replace);
    sum += product;
  }
  return sum;
}

} // namespace nncc
