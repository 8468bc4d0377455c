// How formulas become symbols and tensors.

#include "compiler/import/SizeReader.h"

#include "compiler/import/Tensors.h"

namespace nncc {

std::string suggestConstants(ValueRange values) {
  constexpr int64_t small = 1024;
  std::set<std::string> inputs;
  for (Value value : values)
    for (Value source : nn::variableSources(value)) {
      if (!isa<mlir::BlockArgument>(source) || varies(source) || plannedElementsOf(source) > small)
        return "";
      inputs.insert(nodeLabel(source.getLoc()));
    }
  std::string options;
  for (const std::string &name : inputs)
    options += text(" --constant {}=FILE.npy", name);
  return options;
}

Size SizeReader::declare(Symbol symbol) {
  if (symbol.least == symbol.most)
    return symbol.most;
  if (!allowsSymbols)
    throw Refusal(text("training needs fixed sizes, but '{}' varies", symbol.name));
  names.insert(symbol.name);
  declared.insert(symbol);
  return Size::of(std::move(symbol));
}

std::optional<int64_t> SizeReader::findBound(bool onlyByName) {
  auto found = bounds.find(nodeLabel(b.location));
  if (found == bounds.end() && !onlyByName)
    found = bounds.find("");
  if (found == bounds.end())
    return std::nullopt;
  usedBounds.insert(found->first);
  return found->second;
}

Size SizeReader::addSymbol(Interval range, ValueRange cause) {
  const std::string node = nodeLabel(b.location);
  const std::optional<int64_t> bound = findBound(/*onlyByName=*/range.most <= maxElements);
  if (!bound && range.most > maxElements) {
    const std::string constants = suggestConstants(cause);
    throw Refusal(
        text("a size depends on data, and the graph does not bound it; give the most that "
             "it can be with --bound N, or for this node alone with --bound '{}=N'{}{}",
             node, constants.empty() ? "" : ", or fix that data with", constants));
  }
  const auto least = static_cast<int64_t>(range.least);
  const auto most = static_cast<int64_t>(std::min<double>(range.most, bound.value_or(maxElements)));
  std::string name = node;
  for (int copy = 2; names.contains(name); ++copy)
    name = text("{}#{}", node, copy);
  // With one value it would be no symbol, and nothing would check it.
  return declare({name, range.least < range.most ? std::min(least, most - 1) : least, most});
}

Size SizeReader::measure(Value scalar, Interval range) {
  const Size symbol = addSymbol(range, scalar);
  if (!symbol.isFixed())
    b.ops.create<nn::MeasureOp>(b.location, scalar, symbol);
  known.contents[scalar] = {Quantity::of(symbol)};
  return symbol;
}

bool SizeReader::isSettled(const Size &size) const {
  std::set<Symbol> symbols;
  size.collectSymbols(symbols);
  return llvm::none_of(symbols, [&](const Symbol &each) { return known.unknowns.contains(each); });
}

Size SizeReader::substituteSettled(const Size &size) const {
  if (auto found = known.settled.find(size); found != known.settled.end())
    return found->second;
  return size.substitute([&](const Symbol &symbol) {
    auto found = known.settled.find(Size::of(symbol));
    return found == known.settled.end() ? Size::of(symbol) : found->second;
  });
}

Size SizeReader::settle(const Size &given, int64_t least, double most) {
  Size size = substituteSettled(given);
  if (isSettled(size))
    return size;
  Interval range = size.bounds();
  range.least = std::max<double>(range.least, least);
  range.most = std::max(std::min(range.most, most), range.least + 1);
  const Size symbol = measure(valueOf(size), range);
  known.settled[size - size.offset] = symbol - size.offset;
  return known.settled[size] = symbol;
}

Size SizeReader::settleCount(const Size &size) {
  return size.isFixed() ? Size(std::clamp<int64_t>(size.fixed(), 0, maxElements))
                        : settle(clamp(size, 0, maxElements));
}

Value SizeReader::valueOf(const Size::Atom &atom) {
  if (atom.kind == Size::Atom::Variable) {
    auto unknown = known.unknowns.find(atom.symbol);
    if (unknown == known.unknowns.end())
      return b.valueOf(Size::of(atom.symbol));
    const auto [tensor, position] = unknown->second;
    return b.cast(b.reshape(b.slice(compose::ravel(b, tensor), 0, position, 1), {}),
                  ElementType::I64);
  }
  const Value first = valueOf(atom.first), second = valueOf(atom.second);
  if (atom.kind == Size::Atom::Quotient)
    return b.div(b.sub(first, b.map(Function::Mod, {first, second})), second);
  return b.map(atom.kind == Size::Atom::Min ? Function::Min : Function::Max, {first, second});
}

Value SizeReader::valueOf(const Size &size) {
  if (isSettled(size))
    return b.valueOf(size);
  Value sum = size.offset != 0 ? b.valueOf(size.offset) : nullptr;
  for (const Size::Term &term : size.terms) {
    Value product = term.coefficient != 1 ? b.valueOf(term.coefficient) : nullptr;
    for (const auto &factor : term.factors)
      product = product ? b.mul(product, valueOf(*factor)) : valueOf(*factor);
    sum = sum ? b.add(sum, product) : product;
  }
  return sum;
}

Sizes SizeReader::read(Value tensor) {
  const int64_t count = elementCount(shapeOf(tensor));
  if (count == 0 || nn::dependsOnlyOnConstants(tensor))
    return count == 0 ? Sizes() : Sizes(nn::evaluate(tensor).values<int64_t>());
  const Quantities all = contentsOf(b.cast(tensor, ElementType::I64));
  require(std::ssize(all) == count, "{} numbers are too many for a list of sizes", count);
  Sizes sizes;
  for (const Quantity &each : all)
    sizes.push_back(substituteSettled(*each.exact));
  return sizes;
}

Size SizeReader::readOne(Value tensor) {
  const Sizes all = read(tensor);
  require(all.size() == 1, "expected one number, got {}", all.size());
  return all[0];
}

Value SizeReader::simplify(Value tensor) {
  if (names.empty() || varies(tensor) || typeOf(tensor) == ElementType::F32 ||
      nn::dependsOnlyOnConstants(tensor))
    return tensor;
  const Quantities all = contentsOf(tensor);
  Sizes sizes;
  for (const Quantity &each : all)
    if (each.isWhole() && isSettled(*each.exact))
      sizes.push_back(*each.exact);
  if (std::ssize(sizes) != plannedElementsOf(tensor))
    return tensor;
  return b.cast(b.reshape(compose::vectorOf(b, sizes), shapeOf(tensor)), typeOf(tensor));
}

} // namespace nncc
