// The standard's own definition misplaces the causal mask of a cache with valid lengths, and gives
// NaN for a query that sees no key. This follows its erratum, as ONNX Runtime and PyTorch do.

#include "compiler/import/Attention.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {
namespace {

using enum Function;
using nn::extentAlong;
using nn::sizeAlong;

enum Input : uint8_t { Query, Key, Values, Mask, PastKey, PastValues, Lengths };

/// As batch x heads x tokens x width.
Value splitHeads(Node &node, Builder &b, Input input, const char *countName) {
  Value x = node.input(input);
  require(rankOf(x) == rankOf(node.input(Query)) && (rankOf(x) == 3 || rankOf(x) == 4),
          "the queries, keys and values must all have 3 axes or all 4");
  if (rankOf(x) == 4) {
    require(node.integer(countName, sizeAlong(x, 1)) == sizeAlong(x, 1),
            "{} differs from the input's {} heads", countName, sizeAlong(x, 1));
    return x;
  }
  return compose::splitHeads(b, x, node.integer(countName));
}

Value withPast(Node &node, Builder &b, Input past, Value present) {
  return node.optionalInput(past) ? b.concat({node.input(past), present}, 2) : present;
}

Value givenBias(Node &node, Builder &b, const Size &keys) {
  Value mask = node.optionalInput(Mask);
  if (!mask)
    return nullptr;
  Value bias = typeOf(mask) == ElementType::Bool ? b.select(mask, 0.0, -INFINITY)
                                                 : b.cast(mask, ElementType::F32);
  const Size covered = extentAlong(bias, -1);
  bool broadcasts = covered == 1 && node.opset < 24;
  if (isAtMost(keys, covered) || broadcasts)
    return bias;
  return compose::pad(b, bias, -1, 0, max(keys - covered, 0), compose::PadMode::Constant,
                      b.scalar(-INFINITY));
}

/// What to add to the scores, or null.
Value biasFor(Node &node, Builder &b, Value scores) {
  Value bias = givenBias(node, b, extentAlong(scores, 3));
  auto allowOnly = [&](Value isSeen) {
    bias = b.select(isSeen, bias ? Builder::Operand(bias) : 0.0, -INFINITY);
  };
  Value key = compose::positionsAlong(b, scores, 3, ElementType::F32), lengths;
  if (node.optionalInput(Lengths)) {
    require(!node.optionalInput(PastKey), "nonpad_kv_seqlen and past_key exclude each other");
    lengths = b.alongAxis(b.cast(node.input(Lengths), ElementType::F32), 0, 4);
    allowOnly(b.map(Less, {key, lengths}));
  }
  if (node.flag("is_causal")) {
    // The queries are the last of the valid tokens.
    Value past = node.optionalInput(PastKey);
    Value first = lengths ? b.sub(lengths, extentAlong(scores, 2))
                          : b.cast(b.valueOf(past ? extentAlong(past, 2) : 0), ElementType::F32);
    Value query = b.add(compose::positionsAlong(b, scores, 2, ElementType::F32), first);
    allowOnly(b.map(LessEqual, {key, query}));
  }
  return bias;
}

Data attention(Node &node, Builder &b) {
  node.ignore({"softmax_precision"});
  require(!node.optionalInput(PastKey) == !node.optionalInput(PastValues),
          "past_key and past_value must come together");
  Value query = splitHeads(node, b, Query, "q_num_heads");
  Value key = withPast(node, b, PastKey, splitHeads(node, b, Key, "kv_num_heads"));
  Value values = withPast(node, b, PastValues, splitHeads(node, b, Values, "kv_num_heads"));

  float scale = node.real("scale", 1 / std::sqrt(sizeAlong(query, 3)));

  Value scores = compose::scoresOf(b, query, key, scale);
  Value capped = compose::capSoftly(b, scores, node.real("softcap", 0));
  Value bias = biasFor(node, b, scores), biased = bias ? b.add(capped, bias) : capped;
  require(plannedElementsOf(biased) <= plannedElementsOf(scores) && rankOf(biased) == 4,
          "a {} mask does not suit {} scores", sizesOf(bias ? bias : scores).str(),
          sizesOf(scores).str());
  Value weights = b.softmax(biased, {3});
  if (node.optionalInput(Mask) || node.optionalInput(Lengths))
    weights = b.select(b.map(Equal, {b.reduce(Max, biased, {3}), -INFINITY}), 0.0, weights);

  Value result = compose::multiplyByGroups(b, weights, values);
  if (rankOf(node.input(Query)) == 3)
    result = compose::joinHeads(b, result);
  const std::array stages = {scores, capped, biased, weights};
  int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "there is no qk_matmul_output_mode {}", stage);
  return SmallVector{result, key, values, stages[stage]};
}

} // namespace

void addAttentionOperator(OperatorTable &table) { table.add("Attention", attention); }

} // namespace nncc::onnx
