#include "compiler/import/Attention.h"

#include "compiler/import/Tensors.h"

namespace nncc::compose {

using nn::extentAlong;
using nn::sizeAlong;

Value splitHeads(Builder &b, Value tokens, int64_t heads) {
  require(rankOf(tokens) == 3, "expected batch x tokens x width, got {}", sizesOf(tokens).str());
  const int64_t width = sizeAlong(tokens, 2);
  require(heads > 0 && width % heads == 0, "{} heads cannot share a width of {}", heads, width);
  return b.transpose(
      b.reshape(tokens, {extentAlong(tokens, 0), extentAlong(tokens, 1), heads, width / heads}),
      {0, 2, 1, 3});
}

Value joinHeads(Builder &b, Value heads) {
  const Sizes shape = sizesOf(heads);
  return b.reshape(b.transpose(heads, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Value multiplyByGroups(Builder &b, Value x, Value shared) {
  require(rankOf(x) == 4 && rankOf(shared) == 4, "expected heads with 4 axes, got {} and {}",
          sizesOf(x).str(), sizesOf(shared).str());
  Sizes shape = sizesOf(x);
  const int64_t heads = sizeAlong(x, 1), groups = sizeAlong(shared, 1);
  require(groups > 0 && heads % groups == 0, "{} heads cannot share {} heads of keys", heads,
          groups);
  if (heads == groups)
    return matmul(b, x, shared);
  Value grouped = b.reshape(x, {shape[0], groups, heads / groups, shape[2], shape[3]});
  shape[3] = extentAlong(shared, 3);
  return b.reshape(matmul(b, grouped, unsqueeze(b, shared, {2})), shape);
}

Value scoresOf(Builder &b, Value queries, Value keys, float scale) {
  return multiplyByGroups(b, b.mul(queries, scale), swapAxes(b, keys, 2, 3));
}

Value capSoftly(Builder &b, Value scores, float cap) {
  return cap > 0 ? b.mul(b.map(Function::Tanh, b.div(scores, cap)), cap) : scores;
}

Value rotate(Builder &b, Value heads, Value cosines, Value sines, bool isInterleaved) {
  const int64_t pairs = sizeAlong(cosines, -1), width = sizeAlong(heads, 3);
  require(2 * pairs <= width, "{} angles are too many for a width of {}", pairs, width);
  // With an axis for the two of a pair, each one's partner is a view, and all is one map.
  const int64_t within = isInterleaved ? 4 : 3;
  Sizes paired = sizesOf(heads);
  paired[3] = pairs;
  paired.insert(paired.begin() + within, 2);
  Value front = b.slice(heads, 3, 0, 2 * pairs), x = b.reshape(front, paired);
  auto perPair = [&](Value angles) { return unsqueeze(b, angles, {1, within}); };
  Value signs = b.alongAxis(range(b, -1, 2, 2, ElementType::F32), within, 5);
  Value turned =
      b.add(b.mul(x, perPair(cosines)), b.mul(reverse(b, x, within), b.mul(perPair(sines), signs)));
  turned = b.reshape(turned, sizesOf(front));
  return 2 * pairs == width
             ? turned
             : b.concat({turned, b.slice(heads, 3, 2 * pairs, width - 2 * pairs)}, 3);
}

} // namespace nncc::compose
