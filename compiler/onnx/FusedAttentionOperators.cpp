// The forms of attention that ONNX Runtime's optimizer and its GenAI builder write.

#include "compiler/import/Attention.h"
#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {
namespace {

using enum Function;
using enum ElementType;
using compose::positionsAlong;
using nn::extentAlong;
using nn::sizeAlong;

Value scoresOf(Node &node, Builder &b, Value queries, Value keys) {
  const float scale = node.real("scale", 0);
  return compose::scoresOf(b, queries, keys,
                           scale != 0 ? scale : 1 / std::sqrt(sizeAlong(queries, 3)));
}

Value weigh(Builder &b, Value scores, Value values) {
  return compose::joinHeads(b, compose::multiplyByGroups(b, b.softmax(scores, {3}), values));
}

/// Which keys a mask lets through: it has their count, their end and start, or a flag for each.
Value keysSeenBy(Builder &b, Value mask, Value scores) {
  if (rankOf(mask) == 2 || rankOf(mask) == 3)
    return compose::unsqueeze(b, b.map(Less, {0, mask}),
                              rankOf(mask) == 2 ? Shape{1, 2} : Shape{1});
  const Size batch = extentAlong(scores, 0);
  const bool hasStarts = rankOf(mask) == 1 && extentAlong(mask, 0) == 2 * batch;
  require(hasStarts || sizesOf(mask) == Sizes{batch}, "a {} mask does not suit a batch of {}",
          sizesOf(mask).str(), batch.str());
  auto part = [&](const Size &first) {
    return b.alongAxis(b.cast(b.slice(mask, 0, first, batch), F32), 0, 4);
  };
  Value key = positionsAlong(b, scores, 3, F32), isSeen = b.map(Less, {key, part(0)});
  return hasStarts ? b.map(Min, {isSeen, b.map(LessEqual, {part(batch), key})}) : isSeen;
}

/// What Attention and MultiHeadAttention share. The mask and the bias may be null.
Value attendWithMask(Node &node, Builder &b, Value queries, Value keys, Value values, Value mask,
                     Value bias) {
  Value scores = scoresOf(node, b, queries, keys);
  const float filler = node.real("mask_filter_value", -10000);
  if (mask)
    scores = b.add(scores, b.select(keysSeenBy(b, mask, scores), 0.0, filler));
  if (bias)
    scores = b.add(scores, bias);
  if (node.flag("unidirectional")) {
    Value query =
        b.add(positionsAlong(b, scores, 2, F32), extentAlong(keys, 2) - extentAlong(queries, 2));
    scores = b.select(b.map(LessEqual, {positionsAlong(b, scores, 3, F32), query}), scores,
                      std::numeric_limits<float>::lowest());
  }
  return weigh(b, scores, values);
}

Data projectedAttention(Node &node, Builder &b) {
  enum Input : uint8_t { Tokens, Weight, Bias, Mask, Past, ScoreBias, End };
  node.refuseInputsFrom(End);
  node.ignore({"rotary_embedding_dim"});
  require(!node.flag("do_rotary") && !node.flag("past_present_share_buffer"),
          "do_rotary and past_present_share_buffer are not supported");
  Value all = compose::matmul(b, node.input(Tokens), node.input(Weight));
  if (node.optionalInput(Bias))
    all = b.add(all, node.input(Bias));
  SmallVector<Value> parts =
      compose::split(b, all, -1, node.perAxis("qkv_hidden_sizes", 3, sizeAlong(all, -1) / 3));
  for (Value &part : parts)
    part = compose::splitHeads(b, part, node.integer("num_heads"));
  if (Value past = node.optionalInput(Past))
    for (int side : {0, 1})
      parts[side + 1] = b.concat({compose::item(b, past, 0, side), parts[side + 1]}, 2);
  return {attendWithMask(node, b, parts[0], parts[1], parts[2], node.optionalInput(Mask),
                         node.optionalInput(ScoreBias)),
          node.outputCount > 1 ? compose::stack(b, {parts[1], parts[2]}, 0) : Value()};
}

Data multiHeadAttention(Node &node, Builder &b) {
  enum Input : uint8_t { Query, Key, Values, Bias, Mask, ScoreBias, PastKey, PastValues, End };
  node.refuseInputsFrom(End);
  SmallVector<Value> parts;
  for (Input input : {Query, Key, Values}) {
    Value part = node.input(input);
    // Keys and values that are split into heads already have their bias too.
    if (input == Query || rankOf(part) != 4) {
      if (Value bias = node.optionalInput(Bias))
        part = b.add(
            part, b.slice(bias, 0, input * sizeAlong(node.input(Query), -1), sizeAlong(part, -1)));
      part = compose::splitHeads(b, part, node.integer("num_heads"));
    }
    if (Value past = input == Query ? Value() : node.optionalInput(PastKey + input - Key))
      part = b.concat({past, part}, 2);
    parts.push_back(part);
  }
  return {attendWithMask(node, b, parts[Query], parts[Key], parts[Values], node.optionalInput(Mask),
                         node.optionalInput(ScoreBias)),
          parts[Key], parts[Values]};
}

/// `positions` is batch x tokens, and the tables are the node's inputs from `cosines` on.
Value rotateByTables(Node &node, Builder &b, Value heads, Value positions, size_t cosines,
                     bool isInterleaved) {
  return compose::rotate(b, heads, compose::gather(b, node.input(cosines), positions, 0),
                         compose::gather(b, node.input(cosines + 1), positions, 0), isInterleaved);
}

/// Those of consecutive tokens, from one first position or one for each sample.
Value positionsFrom(Builder &b, Value first, Value heads) {
  return b.add(b.alongAxis(b.cast(first, I64), 0, 2), b.iota(extentAlong(heads, 2)));
}

Value rotaryEmbedding(Node &node, Builder &b) {
  require(node.real("scale", 1) == 1 && !node.flag("is_packed_batching"),
          "scale and is_packed_batching are not supported");
  const Value input = node.input();
  const int64_t turned = 2 * sizeAlong(node.input(2), -1), count = node.integer("num_heads", 0);
  require(turned > 0 &&
              llvm::is_contained({int64_t{0}, turned}, node.integer("rotary_embedding_dim", 0)),
          "rotary_embedding_dim must be twice the width of the tables");
  Value heads =
      rankOf(input) == 4
          ? input
          : compose::splitHeads(b, input, count > 0 ? count : sizeAlong(input, -1) / turned);
  Value positions = node.input(1);
  if (rankOf(positions) < 2)
    positions = positionsFrom(b, positions, heads);
  heads = rotateByTables(node, b, heads, positions, 2, node.flag("interleaved"));
  return rankOf(input) == 4 ? heads : compose::joinHeads(b, heads);
}

/// A cache of `length` tokens: the past, if there is one, with `fresh` written at `positions`.
Value writeToCache(Builder &b, Value past, Value fresh, Value positions, const Size &length) {
  Sizes shape = sizesOf(fresh);
  shape[2] = length - (past ? extentAlong(past, 2) : 0);
  Value cache = past ? b.concat({past, b.full(shape, 0)}, 2) : b.full(shape, 0);
  const std::array places = {b.alongAxis(b.iota(shape[0]), 0, 3),
                             b.alongAxis(b.iota(shape[1]), 1, 3),
                             compose::unsqueeze(b, positions, {1})};
  return compose::scatterPoints(b, cache, places, fresh, Identity);
}

Data groupQueryAttention(Node &node, Builder &b) {
  enum Input : uint8_t {
    Query,
    Key,
    Values,
    PastKey,
    PastValues,
    Last,
    Total,
    Cosines,
    Sines,
    Positions,
    Bias,
    End
  };
  node.refuseInputsFrom(End);
  require(node.integer("smooth_softmax", 0) != 1 && !node.flag("qk_output") &&
              node.flag("causal", true),
          "it must be causal, without smooth_softmax or qk_output");
  const int64_t heads = node.integer("num_heads"), groups = node.integer("kv_num_heads");
  SmallVector<Value> parts;
  if (node.optionalInput(Key))
    for (Input input : {Query, Key, Values})
      parts.push_back(compose::splitHeads(b, node.input(input), input == Query ? heads : groups));
  else
    parts = compose::split(
        b, compose::splitHeads(b, node.input(Query), checkedAdd(heads, checkedMul(2, groups))), 1,
        {heads, groups, groups});

  // A prompt that is padded on the right has fewer tokens than it shows, and starts at 0.
  const Size fresh = extentAlong(parts[Query], 2),
             total = node.sizes.settle(node.sizes.readOne(node.input(Total)));
  // If the tokens are known to follow the whole past, as with --context, they are only joined to
  // it.
  const bool appends =
      node.optionalInput(PastKey) && total == extentAlong(node.input(PastKey), 2) + fresh &&
      sizesOf(node.input(Last)).product() == 1 && node.sizes.readOne(node.input(Last)) == total - 1;
  Value places =
      appends ? compose::unsqueeze(b, b.iota(fresh, total - fresh), {0})
              : positionsFrom(b, b.map(Max, {b.sub(b.cast(node.input(Last), I64), fresh - 1), 0}),
                              parts[Query]);
  Value positions = places;
  if (Value given = node.optionalInput(Positions))
    positions = b.select(
        b.map(Equal, {b.valueOf(total), fresh}),
        positionsFrom(b, compose::item(b, compose::ravel(b, given), 0, 0), parts[Query]), given);
  const bool isInterleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary"))
    for (Input input : {Query, Key})
      parts[input] = rotateByTables(node, b, parts[input], positions, Cosines, isInterleaved);
  for (Input input : {Key, Values}) {
    Value past = node.optionalInput(PastKey + input - Key);
    parts[input] = appends ? b.concat({past, parts[input]}, 2)
                           : writeToCache(b, past, parts[input], places,
                                          past ? max(total, extentAlong(past, 2)) : total);
  }

  auto filled = [&](Input input) { return b.slice(parts[input], 2, 0, total); };
  Value scores =
      compose::capSoftly(b, scoresOf(node, b, parts[Query], filled(Key)), node.real("softcap", 0));
  if (node.optionalInput(Bias))
    scores = b.add(scores, node.input(Bias));
  Value key = positionsAlong(b, scores, 3, F32),
        query = compose::unsqueeze(b, b.cast(places, F32), {1, 3});
  Value isSeen = b.map(LessEqual, {key, query});
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0)
    isSeen = b.map(Min, {isSeen, b.map(Less, {b.sub(query, static_cast<double>(window)), key})});
  return {weigh(b, b.select(isSeen, scores, -INFINITY), filled(Values)), parts[Key], parts[Values]};
}

} // namespace

void addFusedAttentionOperators(OperatorTable &table) {
  table.add("com.microsoft.Attention", projectedAttention,
            "No rotation, no shared buffer, and no mask with 4 axes");
  table.add("com.microsoft.MultiHeadAttention", multiHeadAttention,
            "Separate queries, keys and values, and no shared buffer");
  table.add("com.microsoft.GroupQueryAttention", groupQueryAttention,
            "Causal, with a float cache, and no sinks or norms");
  table.add("com.microsoft.RotaryEmbedding", rotaryEmbedding, "No packed batches");
}

} // namespace nncc::onnx
