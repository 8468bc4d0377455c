// Sequences exist only while compiling.

#include "compiler/import/Tensors.h"
#include "compiler/onnx/Operators.h"

namespace nncc::onnx {

static const SmallVector<Value> &visibleItemsOf(const Datum &sequence) {
  if (sequence.hasHiddenItems)
    throw Refusal("within a loop, a sequence that is carried can only be added to");
  return *sequence.sequence;
}

SmallVector<Value> stackedPartsOf(Builder &b, const Datum &sequence) {
  SmallVector<Value> parts;
  if (sequence.stackedItems)
    parts.push_back(sequence.stackedItems);
  for (Value item : visibleItemsOf(sequence))
    parts.push_back(compose::unsqueeze(b, item, {0}));
  return parts;
}

static Value stackAll(Builder &b, const Datum &sequence) {
  const SmallVector<Value> parts = stackedPartsOf(b, sequence);
  return parts.size() == 1 ? parts[0] : b.concat(parts, 0);
}

/// For operators that need to know each item.
static SmallVector<Value> itemsOf(const Datum &sequence) {
  if (sequence.stackedItems)
    throw Refusal("the length of the sequence is known only at run time");
  return visibleItemsOf(sequence);
}

static int64_t positionIn(Node &node, size_t input, int64_t length, int64_t positions) {
  auto position = node.constantScalar<int64_t>(input);
  require(position >= -length && position < positions,
          "the position {} is outside a sequence of {}", position, length);
  return position < 0 ? position + length : position;
}

static Datum splitToSequence(Node &node, Builder &b) {
  const int64_t axis = nn::resolveAxis(node.integer("axis", 0), rankOf(node.input()));
  const Size total = nn::extentAlong(node.input(), axis);
  const bool keepsAxis = node.flag("keepdims", true) || node.optionalInput(1);
  Sizes sizes = node.sizesFrom(1).value_or(Sizes{1});
  if (!node.optionalInput(1) || rankOf(node.input(1)) == 0) {
    if (!total.isFixed() && sizes[0] == 1) {
      Datum items = Datum::sequenceOf({});
      items.stackedItems = compose::moveAxis(b, node.input(), axis, 0);
      if (keepsAxis)
        items.stackedItems = compose::unsqueeze(b, items.stackedItems, {axis + 1});
      return items;
    }
    sizes = compose::chunkSizes(total.fixed(), sizes[0].fixed());
  }
  SmallVector<Value> parts = compose::split(b, node.input(), axis, sizes);
  for (Value &part : parts)
    part = keepsAxis ? part : compose::squeeze(b, part, {axis});
  return Datum::sequenceOf(parts);
}

static Datum insert(Node &node, Builder &) {
  Datum sequence = node.sequence();
  SmallVector<Value> &items = *sequence.sequence;
  int64_t position = std::ssize(items);
  if (node.optionalInput(2))
    position = positionIn(node, 2, itemsOf(sequence).size(), position + 1);
  items.insert(items.begin() + position, node.input(1));
  return sequence;
}

static Value itemAt(Node &node, Builder &b) {
  const Datum &sequence = node.sequence();
  if (sequence.stackedItems || !nn::variableSources(node.input(1), 1).empty())
    return compose::gather(b, stackAll(b, sequence), b.reshape(node.input(1), {}), 0);
  const SmallVector<Value> items = itemsOf(sequence);
  return items[positionIn(node, 1, items.size(), items.size())];
}

static Value concatenate(Node &node, Builder &b) {
  const int64_t given = node.integer("axis");
  const bool addsAxis = node.flag("new_axis");
  if (!node.sequence().stackedItems)
    return addsAxis ? compose::stack(b, itemsOf(node.sequence()), given)
                    : b.concat(itemsOf(node.sequence()), given);
  Value all = stackAll(b, node.sequence());
  const int64_t axis = nn::resolveAxis(given, rankOf(all) - !addsAxis);
  all = compose::moveAxis(b, all, 0, axis);
  Sizes shape = sizesOf(all);
  if (!addsAxis) {
    shape[axis + 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
  }
  return b.reshape(all, shape);
}

void addSequenceOperators(OperatorTable &table) {
  constexpr const char *inner = "A sequence cannot be an input or an output of the model";
  table.add(
      "SequenceEmpty",
      [](Node &node, Builder &) {
        node.ignore({"dtype"});
        return Datum::sequenceOf({});
      },
      inner);
  table.add(
      "SequenceConstruct", [](Node &node, Builder &) { return Datum::sequenceOf(node.inputs()); },
      inner);
  table.add("SplitToSequence", splitToSequence, inner);
  table.add("SequenceInsert", insert);
  table.add("SequenceErase", [](Node &node, Builder &) {
    SmallVector<Value> items = itemsOf(node.sequence());
    const int64_t length = std::ssize(items);
    require(length > 0, "the sequence is empty");
    items.erase(items.begin() +
                (node.optionalInput(1) ? positionIn(node, 1, length, length) : length - 1));
    return Datum::sequenceOf(items);
  });
  table.add("SequenceAt", itemAt);
  table.add("SequenceLength", [](Node &node, Builder &b) {
    const Datum &sequence = node.sequence();
    return b.valueOf(std::ssize(visibleItemsOf(sequence)) +
                     (sequence.stackedItems ? nn::extentAlong(sequence.stackedItems, 0) : 0));
  });
  table.add("ConcatFromSequence", concatenate);
}

} // namespace nncc::onnx
