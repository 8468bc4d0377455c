// Sizes as text.

#include "dialects/Limits.h"
#include "dialects/sizes/Size.h"

#include "llvm/ADT/StringExtras.h"

namespace nncc {

using Atom = Size::Atom;
using llvm::StringRef;

static std::string spell(const Atom &atom, bool withRanges) {
  auto operand = [&](const Size &size) {
    const bool isSimple = (size.isFixed() && size.offset >= 0) || size.asSymbol();
    return text("{}{}{}", isSimple ? "" : "(", size.str(withRanges), isSimple ? "" : ")");
  };
  switch (atom.kind) {
  case Atom::Variable:
    if (!withRanges)
      return atom.symbol.name;
    // A quote within a name is doubled.
    return text("'{}'[{}..{}]", llvm::join(llvm::split(atom.symbol.name, '\''), "''"),
                atom.symbol.least, atom.symbol.most);
  case Atom::Quotient:
    return text("({} / {})", operand(atom.first), operand(atom.second));
  case Atom::Min:
  case Atom::Max:
    break;
  }
  return text("{}({}, {})", atom.kind == Atom::Min ? "min" : "max", atom.first.str(withRanges),
              atom.second.str(withRanges));
}

std::string Size::str(bool withRanges) const {
  std::string spelled;
  auto addSign = [&](int64_t value) {
    spelled += spelled.empty() ? (value < 0 ? "-" : "") : (value < 0 ? " - " : " + ");
    return StringRef(std::to_string(value)).ltrim('-').str();
  };
  for (const Term &term : llvm::reverse(terms)) {
    std::vector<std::string> factors;
    if (std::string magnitude = addSign(term.coefficient); magnitude != "1")
      factors.push_back(std::move(magnitude));
    for (const auto &factor : term.factors)
      factors.push_back(spell(*factor, withRanges));
    spelled += llvm::join(factors, " * ");
  }
  if (offset != 0 || spelled.empty()) {
    const std::string magnitude = addSign(offset);
    spelled += magnitude;
  }
  return spelled;
}

namespace {

class Parser {
public:
  Parser(StringRef whole, const std::function<Size(const std::string &)> &lookUp)
      : whole(whole), rest(whole), lookUp(lookUp) {}

  Size all() {
    Size size = sum();
    expect(rest.trim().empty());
    return size;
  }

private:
  void expect(bool isThere) const { require(isThere, "cannot read '{}' as a size", whole.str()); }
  bool take(StringRef token) { return (rest = rest.ltrim()).consume_front(token); }

  int64_t integer() {
    int64_t value = 0;
    expect(!rest.consumeInteger(10, value));
    return value;
  }

  Size sum() {
    expect(++depth < limits::nesting);
    Size size = take("-") ? -product() : product();
    for (bool isAdded = false; (isAdded = take("+")) || take("-");)
      size += isAdded ? product() : -product();
    --depth;
    return size;
  }

  Size product() {
    Size size = factor();
    for (bool isProduct = false; (isProduct = take("*")) || take("//") || take("/");)
      size = isProduct ? size * factor() : floorDiv(size, factor());
    return size;
  }

  Size closed(StringRef token) {
    Size size = sum();
    expect(take(token));
    return size;
  }

  Size rangedSymbol() {
    std::string name;
    do {
      expect(rest.contains('\''));
      auto [part, after] = rest.split('\'');
      name += part.str() + '\'';
      rest = after;
    } while (rest.consume_front("'"));
    name.pop_back();
    expect(take("["));
    const int64_t least = integer();
    expect(take(".."));
    const int64_t most = integer();
    expect(take("]") && -maxElements <= least && least <= most && most <= maxElements);
    return Size::of({name, least, most});
  }

  Size factor() {
    if (take("("))
      return closed(")");
    if (take("'"))
      return rangedSymbol();
    if (bool isMin = take("min("); isMin || take("max(")) {
      const Size first = closed(","), second = closed(")");
      return isMin ? min(first, second) : max(first, second);
    }
    if (!rest.empty() && llvm::isDigit(rest.front()))
      return integer();
    StringRef name =
        rest.take_while([](char c) { return llvm::isAlnum(c) || StringRef("_.[]").contains(c); });
    expect(!name.empty() && lookUp);
    rest = rest.drop_front(name.size());
    return lookUp(name.str());
  }

  StringRef whole, rest;
  const std::function<Size(const std::string &)> &lookUp;
  int depth = 0;
};

} // namespace

Size parseSize(std::string_view text, const std::function<Size(const std::string &)> &lookUp) {
  return Parser(text, lookUp).all();
}

std::string Sizes::str() const {
  auto spelled = llvm::map_range(
      *this, [](const Size &size) { return size.isFixed() ? size.str() : "<" + size.str() + ">"; });
  return empty() ? "scalar" : llvm::join(spelled, "x");
}

} // namespace nncc
