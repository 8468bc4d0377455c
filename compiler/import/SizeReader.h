#pragma once

#include "compiler/import/Quantity.h"
#include "dialects/nn/Builder.h"

namespace nncc {

/// Reads the tensors in which a model computes shapes as formulas. An element that depends on data
/// is an unknown in those, until `settle` makes a symbol of a formula and has each run measure it.
class SizeReader {
public:
  /// By the name of a node or its output, which is empty for the one that serves all.
  using Bounds = std::map<std::string, int64_t>;
  SizeReader(nn::Builder &builder, const Bounds &bounds, bool allowsSymbols)
      : b(builder), bounds(bounds), allowsSymbols(allowsSymbols) {}

  /// The elements of a small tensor, as whole numbers that may have unknowns.
  Sizes read(Value tensor);
  Size readOne(Value tensor);
  /// Of a scalar.
  Interval rangeOf(Value scalar) { return contentsOf(scalar)[0].range; }
  /// A formula with no unknowns. If `size` has any, a run fails unless it lies between `least` and
  /// `most`, and this throws unless the caller, the graph or the user bounds it.
  Size settle(const Size &size, int64_t least = 0, double most = INFINITY);
  /// The same for a number that takes no memory, and so needs no bound.
  Size settleCount(const Size &size);
  bool isSettled(const Size &size) const;
  /// A symbol for an int64 scalar.
  Size measure(Value scalar, Interval range);
  /// An int64 scalar.
  Value valueOf(const Size &size);
  /// An equal tensor that is computed from sizes alone, if there is one.
  Value simplify(Value tensor);

  /// An input's.
  Size declare(Symbol symbol);
  /// A new one, named after the present node. `most` may be infinite; `cause` says what the user
  /// could fix in place of giving a bound.
  Size addSymbol(Interval range, ValueRange cause = {});
  /// All that have been made so far.
  const std::set<Symbol> &symbols() const { return declared; }
  /// What the user allows the present node, if they say.
  std::optional<int64_t> findBound(bool onlyByName = false);
  /// The names of those that some size has had.
  std::set<std::string> usedBounds;

  struct Unknown {
    Value tensor;
    int64_t position;
  };
  /// What is learnt within a routine does not hold outside it.
  struct Knowledge {
    /// One for each element of a small tensor, and otherwise one for all.
    llvm::DenseMap<Value, std::vector<Quantity>> contents;
    std::map<Symbol, Unknown> unknowns;
    std::map<Size, Size, Size::Before> settled;
  } known;

private:
  using Quantities = std::vector<Quantity>;
  Quantities contentsOf(Value tensor, int depth = 0);
  Quantities deduce(Value tensor, int depth);
  Size substituteSettled(const Size &size) const;
  Value valueOf(const Size::Atom &atom);

  nn::Builder &b;
  const Bounds &bounds;
  bool allowsSymbols;
  std::set<Symbol> declared;
  std::set<std::string> names;
  int64_t unknownCount = 0;
};

/// " --constant NAME=FILE.npy" for each input that they depend on, if those are few and small.
std::string suggestConstants(ValueRange values);

} // namespace nncc
