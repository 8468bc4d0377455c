// The gradient of attention. Its scores were never stored, so they are computed again, a few heads
// or queries at a time.

#include "dialects/nn/Backward.h"
#include "runtime/core/Range.h"
#include "runtime/kernels/Attention.h"

namespace nncc::nn {

using enum Attention::Input;

static Shape scoresOf(ValueRange operands) {
  Shape shape = shapeOf(operands[Queries]);
  shape.back() = sizeAlong(operands[Keys], -2);
  return shape;
}

static Value attendPlainly(AttentionOp op, Builder &b, ValueRange operands) {
  SmallVector<Value> inputs = {
      b.kernel<MatmulOp>({operands[Queries], b.transposeMatrices(operands[Keys])})};
  for (Value term : operands.drop_front(FirstTerm))
    inputs.push_back(b.cast(term, ElementType::F32));
  Value weights = b.softmax(
      b.broadcast(b.spellOut(op.getProgram().getValue(), inputs), scoresOf(operands)), {-1});
  if (op.getGuard() != Attention::None)
    weights = b.select(b.map(Function::Equal, {weights, weights}), weights, 0.0);
  return b.kernel<MatmulOp>({weights, operands[Values]});
}

/// Cuts along `axis` of the scores and the later ones, up to that of the queries.
static void giveInParts(AttentionOp op, Backward &b, ValueRange operands, Value dy, int64_t axis) {
  constexpr int64_t mostScores = 1 << 21;
  const Shape scores = scoresOf(operands);
  const int64_t rank = std::ssize(scores), parts = ceilDiv(elementCount(scores), mostScores);
  if (parts <= 1 || axis == rank - 1)
    return b.retrace([&] { return attendPlainly(op, b, operands); }, dy);

  forEachPart({0, scores[axis]}, ceilDiv(scores[axis], parts), [&](Range some) {
    SmallVector<Value> cut = operands;
    for (auto [input, part] : llvm::enumerate(cut)) {
      const bool isShared = (input == Keys || input == Values) && axis == rank - 2;
      if (!isShared && rankOf(part) >= rank - axis && sizeAlong(part, axis - rank) > 1)
        part = b.slice(part, axis - rank, some.begin, some.size());
      b.follow(part, operands[input]);
    }
    giveInParts(op, b, cut, b.slice(dy, axis, some.begin, some.size()), axis + 1);
    for (auto [part, whole] : llvm::zip(cut, operands))
      if (part != whole && b.hasGradient(part))
        b.givePart(whole, axis - rank + rankOf(whole), some.begin, b.take(part));
  });
}

void AttentionOp::differentiate(Backward &b) {
  giveInParts(*this, b, getOperands(), b.take(*this), /*axis=*/0);
}

} // namespace nncc::nn
