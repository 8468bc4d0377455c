#pragma once

#include "runtime/core/Layout.h"

#include <compare>
#include <functional>
#include <memory>
#include <set>

namespace nncc {

/// The model may be sound, but cannot be compiled with these options. Any other error in a branch
/// only shows that no run can take it.
class Refusal : public Error {
public:
  using Error::Error;
};

/// A whole number that is known only at run time.
struct Symbol {
  /// As either end of a range: there is none.
  static constexpr int64_t unbounded = int64_t{1} << 62;

  std::string name;
  int64_t least, most;

  auto operator<=>(const Symbol &) const = default;
};

/// Both ends belong to it, and may be infinite.
struct Interval {
  double least, most;
};

/// A size, a stride or an offset: a polynomial in symbols, and in quotients, minima and maxima of
/// other sizes. It is kept in a normal form, so equal sizes mostly compare equal; those that do not
/// may still be equal at run time.
class Size {
public:
  struct Atom;
  struct Term {
    /// In ascending order.
    std::vector<std::shared_ptr<const Atom>> factors;
    int64_t coefficient;
  };

  Size(int64_t value = 0) : offset(value) {}
  /// A symbol with one possible value is that value.
  static Size of(Symbol symbol);

  bool isFixed() const { return terms.empty(); }
  /// Throws unless it is fixed.
  int64_t fixed() const;
  /// With each symbol at its most, which is what a plan is made for. That is not always its own
  /// most: padding to a multiple may then be none.
  int64_t planned() const;
  /// Sound, and exact for most sizes that grow with their symbols.
  Interval bounds() const;
  /// Throws if it has no bound.
  int64_t most() const;

  /// The symbol that it is, if it is no more than that.
  const Symbol *asSymbol() const;
  void collectSymbols(std::set<Symbol> &symbols) const;
  bool mentions(const Symbol &symbol) const;
  using Replacement = std::function<Size(const Symbol &)>;
  Size substitute(const Replacement &replace) const;
  /// Nothing unless `divisor` divides it as a polynomial.
  std::optional<Size> exactQuotient(const Size &divisor) const;

  /// "2 * min(n, 5) + 1". With ranges, as in "'n'[1..8]", `parseSize` reads it back.
  std::string str(bool withRanges = false) const;

  friend Size operator+(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  friend Size operator-(const Size &a) { return a * -1; }
  friend Size operator-(const Size &a, const Size &b) { return a + -b; }
  Size &operator+=(const Size &other) { return *this = *this + other; }
  Size &operator-=(const Size &other) { return *this = *this - other; }
  Size &operator*=(const Size &other) { return *this = *this * other; }
  /// Any order that is the same on every run, for containers. See `isAtMost` for the numbers'.
  static std::strong_ordering compare(const Size &a, const Size &b);
  friend bool operator==(const Size &a, const Size &b) { return compare(a, b) == 0; }
  struct Before {
    bool operator()(const Size &a, const Size &b) const { return compare(a, b) < 0; }
  };

  /// In ascending order, and none with the coefficient 0.
  std::vector<Term> terms;
  int64_t offset;
};

struct Size::Atom {
  enum Kind : uint8_t { Variable, Quotient, Min, Max };

  Kind kind;
  /// A variable has only this, and the others only the operands.
  Symbol symbol;
  Size first, second;
  Interval bounds;
  double planned;
  int depth;
};

Size floorDiv(const Size &a, const Size &b);
inline Size ceilDiv(const Size &a, const Size &b) { return floorDiv(a + b - 1, b); }
Size min(const Size &a, const Size &b);
Size max(const Size &a, const Size &b);
inline Size clamp(const Size &x, const Size &low, const Size &high) {
  return min(max(x, low), high);
}
/// 1 where `a` is less than `b`, and otherwise 0.
inline Size indicateLess(const Size &a, const Size &b) { return clamp(b - a, 0, 1); }
/// Whether that can be proved.
inline bool isAtMost(const Size &a, const Size &b) { return (b - a).bounds().least >= 0; }

/// Reads sums, products, `/` for quotients, `min` and `max`. `lookUp` is given each bare name.
/// Throws if the text is malformed.
Size parseSize(std::string_view text, const std::function<Size(const std::string &)> &lookUp = {});

/// A shape whose sizes may vary.
struct Sizes : std::vector<Size> {
  using std::vector<Size>::vector;
  Sizes(Dims shape) : std::vector<Size>(shape.begin(), shape.end()) {}
  Sizes(const Shape &shape) : Sizes(Dims(shape)) {}

  bool isFixed() const;
  // Of each.
  Shape fixed() const;
  Shape planned() const;
  Shape most() const;

  Size product() const;
  Sizes permuted(Dims permutation) const;
  /// Those from `begin` up to `end`.
  Sizes part(size_t begin, size_t end) const {
    return {this->begin() + begin, this->begin() + end};
  }
  Sizes from(size_t begin) const { return part(begin, size()); }
  Sizes substitute(const Size::Replacement &replace) const;
  void collectSymbols(std::set<Symbol> &symbols) const;
  /// As `formatShape` gives it, with each formula in brackets.
  std::string str() const;

  friend bool operator==(const Sizes &a, const Sizes &b) { return std::ranges::equal(a, b); }
};

/// Settings of these symbols at which to try something whose peak need not be at their most. The
/// first is that one.
std::vector<Size::Replacement> samplesOf(const std::set<Symbol> &symbols);

} // namespace nncc
