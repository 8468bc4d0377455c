#include "compiler/import/Einsum.h"

#include "compiler/import/Tensors.h"

#include "llvm/ADT/StringExtras.h"

namespace nncc::compose {
namespace {

/// A tensor with one letter for each axis.
struct Term {
  Value value;
  std::string letters;

  bool has(char letter) const { return llvm::is_contained(letters, letter); }
  Size sizeOf(char letter) const { return nn::extentAlong(value, letters.find(letter)); }
  Sizes sizesOf(StringRef some) const {
    Sizes sizes;
    for (char letter : some)
      sizes.push_back(sizeOf(letter));
    return sizes;
  }
};

std::string filter(std::string letters, llvm::function_ref<bool(char)> keeps) {
  std::erase_if(letters, [&](char letter) { return !keeps(letter); });
  return letters;
}

/// The axes that an ellipsis covers get names that are not letters, counting from the last.
std::string spellOut(StringRef subscripts, int64_t ellipsisRank) {
  auto [before, after] = subscripts.split("...");
  std::string letters = before.str();
  for (int64_t axis = ellipsisRank; subscripts.contains("...") && axis > 0; --axis)
    letters += static_cast<char>(axis);
  return letters + after.str();
}

/// Sums over the axes that `letters` lacks, and puts the rest in its order.
Value arrange(Builder &b, const Term &term, StringRef letters) {
  Shape order, summed;
  for (char letter : letters)
    order.push_back(term.letters.find(letter));
  for (auto [axis, letter] : llvm::enumerate(term.letters))
    if (!letters.contains(letter))
      summed.push_back(axis);
  llvm::append_range(order, summed);
  Value total = summed.empty() ? term.value : b.reduce(Function::Add, term.value, summed);
  return b.reshape(b.transpose(total, order), term.sizesOf(letters));
}

/// Multiplies two terms, keeping the axes in `wanted`.
Term contract(Builder &b, const Term &x, const Term &y, StringRef wanted) {
  std::string batch = filter(x.letters, [&](char c) { return y.has(c) && wanted.contains(c); });
  // Where one term has size 1, the other is summed alone.
  std::string inner = filter(x.letters, [&](char c) {
    return y.has(c) && !wanted.contains(c) && (x.sizeOf(c) == 1) == (y.sizeOf(c) == 1);
  });
  std::string rows = filter(x.letters, [&](char c) { return !y.has(c) && wanted.contains(c); });
  std::string columns = filter(y.letters, [&](char c) { return !x.has(c) && wanted.contains(c); });
  auto asMatrices = [&](const Term &term, const std::string &first, const std::string &second) {
    Sizes shape = term.sizesOf(batch);
    shape.insert(shape.end(), {term.sizesOf(first).product(), term.sizesOf(second).product()});
    return b.reshape(arrange(b, term, batch + first + second), shape);
  };
  Value lhs = asMatrices(x, rows, inner), product = matmul(b, lhs, asMatrices(y, inner, columns));
  Sizes shape = b.agreeToBroadcast(x.sizesOf(batch), y.sizesOf(batch));
  llvm::append_range(shape, x.sizesOf(rows));
  llvm::append_range(shape, y.sizesOf(columns));
  return {b.reshape(product, shape), batch + rows + columns};
}

/// Leaves one axis for each letter.
void takeDiagonals(Builder &b, Term &term) {
  for (size_t axis = term.letters.size(); axis-- > 0;) {
    const char letter = term.letters[axis];
    const size_t twin = term.letters.find(letter);
    if (twin == axis)
      continue;
    const Size size = b.agree(nn::extentAlong(term.value, twin), nn::extentAlong(term.value, axis));
    Value square = moveAxis(b, b.cut(b.cut(term.value, axis, size), twin, size), axis, twin);
    term.letters.erase(axis, 1);
    Sizes shape = nncc::sizesOf(square);
    *shape.erase(shape.begin() + twin) = size * size;
    term.value = gather(b, b.reshape(square, shape), b.mul(b.iota(size), size + 1), twin);
  }
}

void requireMatchingSizes(ArrayRef<Term> terms) {
  std::map<char, int64_t> sizes;
  for (const Term &term : terms)
    for (char letter : term.letters)
      if (term.sizeOf(letter).isFixed() && term.sizeOf(letter) != 1) {
        const int64_t size = term.sizeOf(letter).fixed();
        int64_t earlier = sizes.emplace(letter, size).first->second;
        require(earlier == size, "'{}' has the sizes {} and {}",
                llvm::isAlpha(letter) ? std::string{letter} : "...", earlier, size);
      }
}

} // namespace

Value einsum(Builder &b, StringRef spaced, ValueRange operands) {
  std::string equation = filter(spaced.str(), [](char c) { return c != ' '; });
  auto [left, right] = StringRef(equation).split("->");
  SmallVector<StringRef> subscripts;
  left.split(subscripts, ',');
  require(subscripts.size() == operands.size(), "the equation '{}' does not have {} operands",
          equation, operands.size());

  SmallVector<Term> terms;
  std::string all, spelled;
  int64_t ellipsisRank = 0;
  for (auto [subscript, operand] : llvm::zip(subscripts, operands)) {
    int64_t covered = rankOf(operand) + 3 - subscript.size();
    ellipsisRank = std::max(ellipsisRank, subscript.contains("...") ? covered : 0);
    Term &term = terms.emplace_back(operand, spellOut(subscript, covered));
    require(std::ssize(term.letters) == rankOf(operand), "'{}' does not suit a {} operand",
            subscript.str(), sizesOf(operand).str());
    spelled += term.letters;
    takeDiagonals(b, term);
    all += term.letters;
  }
  requireMatchingSizes(terms);
  std::string once =
      filter(all, [&](char c) { return llvm::isAlpha(c) && llvm::count(spelled, c) == 1; });
  llvm::sort(once);
  std::string result =
      spellOut(StringRef(equation).contains("->") ? right.str() : "..." + once, ellipsisRank);
  require(llvm::all_of(result, [&](char c) { return llvm::is_contained(all, c); }),
          "the result of '{}' has a letter that no operand has", equation);
  require(llvm::all_of(result, [&](char c) { return llvm::count(result, c) == 1; }),
          "the result of '{}' repeats a letter", equation);

  Term total = terms[0];
  all.erase(0, total.letters.size());
  for (const Term &term : llvm::drop_begin(terms))
    total = contract(b, total, term, result + all.erase(0, term.letters.size()));
  return arrange(b, total, result);
}

} // namespace nncc::compose
