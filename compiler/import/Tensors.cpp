#include "compiler/import/Tensors.h"

namespace nncc::compose {

using enum Function;
using nn::extentAlong;
using nn::resolveAxis;

Value flatten(Builder &b, Value input, int64_t axis) {
  Sizes shape = sizesOf(input);
  require(axis >= 0 && axis <= std::ssize(shape), "a tensor of rank {} has no axis {}",
          shape.size(), axis);
  return b.reshape(input, {shape.part(0, axis).product(), shape.from(axis).product()});
}

Value ravel(Builder &b, Value input) { return b.reshape(input, {sizesOf(input).product()}); }

Value reshapeInferring(Builder &b, Value input, Sizes shape) {
  if (auto open = llvm::find(shape, -1); open != shape.end()) {
    require(llvm::count(shape, -1) == 1, "only one size of a new shape can be -1");
    const Sizes given = shape;
    *open = 1;
    const Size known = shape.product(), total = sizesOf(input).product();
    const std::optional<Size> exact = total.exactQuotient(known);
    require(exact || (known.planned() > 0 && !(known.isFixed() && total.isFixed())),
            "cannot reshape {} to {}", sizesOf(input).str(), given.str());
    *open = exact ? *exact : floorDiv(total, known);
  }
  return b.reshape(input, shape);
}

Value vectorOf(Builder &b, const Sizes &sizes) {
  if (sizes.isFixed())
    return b.integers(sizes.fixed());
  return stack(b, llvm::map_to_vector(sizes, [&](const Size &size) { return b.valueOf(size); }), 0);
}

Value unsqueeze(Builder &b, Value input, const Shape &axes) {
  Sizes shape = sizesOf(input);
  for (int64_t axis : nn::resolveAxes(axes, shape.size() + axes.size()))
    shape.insert(shape.begin() + axis, 1);
  return b.reshape(input, shape);
}

Value squeeze(Builder &b, Value input, const Shape &axes) {
  Sizes shape = sizesOf(input);
  const Shape sorted = nn::resolveAxes(axes, rankOf(input));
  for (int64_t axis : llvm::reverse(sorted)) {
    require(!shape[axis].isFixed() || shape[axis] == 1, "cannot drop axis {}, which has size {}",
            axis, shape[axis].str());
    input = b.cut(input, axis, b.agree(shape[axis], 1));
    shape.erase(shape.begin() + axis);
  }
  return b.reshape(input, shape);
}

Shape unitAxes(Value input) {
  Shape axes = rowMajorOrder(rankOf(input));
  std::erase_if(axes, [&](int64_t axis) { return extentAlong(input, axis) != 1; });
  return axes;
}

Value swapAxes(Builder &b, Value input, int64_t first, int64_t second) {
  Shape order = rowMajorOrder(rankOf(input));
  std::swap(order[resolveAxis(first, order.size())], order[resolveAxis(second, order.size())]);
  return b.transpose(input, order);
}

Value moveAxis(Builder &b, Value input, int64_t from, int64_t to) {
  Shape order = rowMajorOrder(rankOf(input));
  from = resolveAxis(from, order.size());
  to = resolveAxis(to, order.size());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return b.transpose(input, order);
}

Value transpose(Builder &b, Value input, Shape permutation) {
  if (permutation.empty())
    llvm::append_range(permutation, llvm::reverse(llvm::seq(rankOf(input))));
  return b.transpose(input, permutation);
}

std::pair<Size, Size> resolveSlice(const Size &size, const std::optional<Size> &begin,
                                   const std::optional<Size> &end, int64_t step) {
  require(step != 0, "a slice cannot have step 0");
  const int64_t beyond = size.most() + 1;
  step = std::clamp(step, -beyond, beyond);
  const Size low = step > 0 ? 0 : -1, high = step > 0 ? size : size - 1;
  auto resolve = [&](Size position) {
    // Exporters write the largest integer for "to the end".
    if (position.isFixed())
      position = std::clamp(position.fixed(), -beyond, beyond);
    return clamp(position + indicateLess(position, 0) * size, low, high);
  };
  const Size first = begin ? resolve(*begin) : step > 0 ? low : high;
  const Size stop = end ? resolve(*end) : step > 0 ? high : low;
  Size distance = max(step > 0 ? stop - first : first - stop, 0);
  return {first, ceilDiv(distance, std::abs(step))};
}

Value slice(Builder &b, Value input, int64_t axis, const std::optional<Size> &begin,
            const std::optional<Size> &end, int64_t step) {
  const Size size = extentAlong(input, axis);
  const auto [first, count] = resolveSlice(size, begin, end, step);
  return b.slice(input, axis, first, count, std::clamp(step, -size.most() - 1, size.most() + 1));
}

Value sliceFrom(Builder &b, Value input, int64_t axis, Value first, const Size &count,
                int64_t step) {
  return gather(b, input, b.add(b.mul(b.iota(count), b.valueOf(step)), first), axis);
}

Value item(Builder &b, Value input, int64_t axis, const Size &position) {
  return squeeze(b, b.slice(input, axis, position, 1), {axis});
}

Value reverse(Builder &b, Value input, int64_t axis) { return slice(b, input, axis, {}, {}, -1); }

SmallVector<Value> split(Builder &b, Value input, int64_t axis, const Sizes &sizes) {
  SmallVector<Value> parts;
  Size start = 0;
  for (const Size &size : sizes) {
    b.requireAtMost(0, size);
    parts.push_back(b.slice(input, axis, std::exchange(start, start + size), size));
  }
  const Size whole = extentAlong(input, axis);
  require(start == whole || !(start - whole).isFixed(),
          "parts with {} elements in all cannot make up an axis of size {}", start.str(),
          whole.str());
  b.agree(start, whole);
  return parts;
}

Shape chunkSizes(int64_t total, int64_t chunk) {
  require(chunk > 0, "a part must have a positive size, got {}", chunk);
  Shape sizes(total / chunk, chunk);
  if (total % chunk != 0)
    sizes.push_back(total % chunk);
  return sizes;
}

Value stack(Builder &b, ValueRange inputs, int64_t axis) {
  return b.concat(llvm::map_to_vector(inputs, [&](Value x) { return unsqueeze(b, x, {axis}); }),
                  axis);
}

/// Makes `axis` longer by copies of the whole axis, or of each element.
static Value replicate(Builder &b, Value input, int64_t axis, const Size &copies,
                       bool ofEachElement) {
  axis = resolveAxis(axis, rankOf(input));
  Sizes shape = sizesOf(input), spread = shape;
  spread.insert(spread.begin() + axis + ofEachElement, copies);
  shape[axis] *= copies;
  return b.reshape(b.broadcast(unsqueeze(b, input, {axis + ofEachElement}), spread), shape);
}

Value tile(Builder &b, Value input, const Sizes &repeats) {
  if (std::ssize(repeats) > rankOf(input))
    input = unsqueeze(b, input, rowMajorOrder(repeats.size() - rankOf(input)));
  for (int64_t axis = -1; axis >= -std::ssize(repeats); --axis)
    input = replicate(b, input, axis, repeats.end()[axis], false);
  return input;
}

Value repeat(Builder &b, Value input, int64_t axis, const Size &repeats) {
  return replicate(b, input, axis, repeats, true);
}

/// Which element of an axis of that size each of `positions` repeats.
static Value foldInto(Builder &b, Value positions, const Size &size, PadMode mode) {
  if (mode == PadMode::Edge)
    return b.map(Clip, {positions, 0, size - 1});
  const Size period = mode == PadMode::Wrap ? size : max(2 * size - 2, 1);
  Value phase = b.map(Mod, {positions, period});
  return b.select(b.map(Less, {phase, size}), phase, b.sub(period, phase));
}

Value pad(Builder &b, Value input, int64_t axis, Size before, Size after, PadMode mode,
          Value filler) {
  axis = resolveAxis(axis, rankOf(input));
  const Size cropBefore = min(before, 0), cropAfter = min(after, 0);
  const Size size = extentAlong(input, axis) + cropBefore + cropAfter;
  b.requireAtMost(0, size);
  input = b.slice(input, axis, -cropBefore, size);
  before -= cropBefore;
  after -= cropAfter;
  auto withSize = [&](const Size &count) {
    Sizes shape = sizesOf(input);
    shape[axis] = count;
    return shape;
  };
  if (before == 0 && after == 0)
    return input;
  if (mode == PadMode::Constant)
    return b.concat(
        {b.broadcast(filler, withSize(before)), input, b.broadcast(filler, withSize(after))}, axis);
  require(size != 0, "an empty axis has no border to repeat");
  return gather(b, input, foldInto(b, b.iota(before + size + after, -before), size, mode), axis);
}

static std::array<Size, 4> imageSizes(Value input, int64_t block) {
  Sizes shape = sizesOf(input);
  require(shape.size() == 4 && block > 0 && block < 1 << 20,
          "cannot move blocks of {} in a {} tensor", block, shape.str());
  return {shape[0], shape[1], shape[2], shape[3]};
}

Value depthToSpace(Builder &b, Value input, int64_t block, bool blocksOutermost) {
  auto [batch, channels, height, width] = imageSizes(input, block);
  const Size depth = floorDiv(channels, block * block);
  Value moved = blocksOutermost
                    ? b.transpose(b.reshape(input, {batch, block, block, depth, height, width}),
                                  {0, 3, 4, 1, 5, 2})
                    : b.transpose(b.reshape(input, {batch, depth, block, block, height, width}),
                                  {0, 1, 4, 2, 5, 3});
  return b.reshape(moved, {batch, depth, height * block, width * block});
}

Value spaceToDepth(Builder &b, Value input, int64_t block) {
  auto [batch, channels, height, width] = imageSizes(input, block);
  const Size rows = floorDiv(height, block), columns = floorDiv(width, block);
  Value split = b.reshape(input, {batch, channels, rows, block, columns, block});
  return b.reshape(b.transpose(split, {0, 3, 5, 1, 2, 4}),
                   {batch, channels * block * block, rows, columns});
}

Value range(Builder &b, double start, double step, const Size &count, ElementType type) {
  if (!count.isFixed()) {
    Value positions = b.cast(b.iota(count), type);
    return start == 0 && step == 1 ? positions : b.add(b.mul(positions, step), start);
  }
  auto [array, data] = Array::allocate(type, {std::max<int64_t>(count.fixed(), 0)});
  for (int64_t i = 0; i < count.fixed(); ++i)
    store(type, data, i, start + i * step);
  return b.constant(array);
}

Value positionsAlong(Builder &b, Value like, int64_t axis, ElementType type) {
  return b.alongAxis(range(b, 0, 1, extentAlong(like, axis), type), axis, rankOf(like));
}

/// A slice, if the indices are constant and evenly spaced. Throws if a constant one is out of
/// range.
static Value gatherAsSlice(Builder &b, Value input, Value indices, int64_t axis) {
  if (!nn::dependsOnlyOnConstants(indices) || extentAlong(indices, 0) == 0)
    return nullptr;
  Shape positions = nn::evaluate(indices).values<int64_t>();
  const Size size = extentAlong(input, axis);
  for (int64_t position : positions)
    require(position >= -size.most() && position < size.most(),
            "the index {} is outside an axis of size {}", position, size.str());
  const auto [lowest, highest] = std::ranges::minmax(positions);
  if (!size.isFixed() && (lowest < 0) != (highest < 0))
    return nullptr;
  for (int64_t &position : positions)
    position += position < 0 && size.isFixed() ? size.fixed() : 0;
  int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  auto isUneven = [&](int64_t x, int64_t y) { return y - x != step; };
  if (std::ranges::adjacent_find(positions, isUneven) != positions.end())
    return nullptr;
  b.requireAtMost(-lowest, size);
  return b.slice(input, axis, positions[0] + (positions[0] < 0 ? size : 0), positions.size(), step);
}

Value gather(Builder &b, Value input, Value indices, int64_t axis) {
  axis = resolveAxis(axis, rankOf(input));
  Sizes shape = sizesOf(input), inserted = sizesOf(indices);
  shape.insert(shape.erase(shape.begin() + axis), inserted.begin(), inserted.end());
  Value vector = ravel(b, indices), picked = gatherAsSlice(b, input, vector, axis);
  return b.reshape(
      picked ? picked : b.kernel<nn::GatherOp>({input, vector}, b.attribute("axis", axis)), shape);
}

Value linearIndices(Builder &b, ValueRange indices, const Sizes &shape) {
  require(!indices.empty() && indices.size() <= shape.size(), "cannot index {} with {} coordinates",
          shape.str(), indices.size());
  Value linear = b.scalar(0, ElementType::I64), isValid = b.scalar(1, ElementType::Bool);
  for (auto [given, size] : llvm::zip(indices, shape)) {
    Value index = b.cast(given, ElementType::I64), wrapped = b.map(Mod, {index, size});
    Value inRange = b.map(Equal, {index, b.map(Clip, {index, -size, size - 1})});
    isValid = b.map(Min, {isValid, inRange});
    linear = b.add(b.mul(linear, size), wrapped);
  }
  return b.select(isValid, linear, shape.part(0, indices.size()).product());
}

Value gatherPoints(Builder &b, Value input, ValueRange indices) {
  Sizes shape = sizesOf(input);
  Value linear = linearIndices(b, indices, shape);
  shape[0] = shape.part(0, indices.size()).product();
  shape.erase(shape.begin() + 1, shape.begin() + indices.size());
  return gather(b, b.reshape(input, shape), linear, 0);
}

Value scatterPoints(Builder &b, Value input, ValueRange indices, Value updates, Function combiner) {
  Value positions = ravel(b, linearIndices(b, indices, sizesOf(input)));
  Value rows = flatten(b, input, indices.size());
  // Sizes that are equal only at run time may differ in the plan.
  const Size width = extentAlong(rows, 1), given = sizesOf(updates).product();
  updates =
      b.reshape(updates, {given.exactQuotient(width).value_or(extentAlong(positions, 0)), width});
  Value result =
      b.kernel<nn::ScatterOp>({rows, positions, updates},
                              {b.attribute("axis", int64_t{0}), b.attribute("combiner", combiner)});
  return b.reshape(result, sizesOf(input));
}

SmallVector<Value> elementIndices(Builder &b, Value indices, int64_t axis) {
  axis = resolveAxis(axis, rankOf(indices));
  return llvm::map_to_vector(llvm::seq(rankOf(indices)), [&](int64_t each) {
    return each == axis ? indices : positionsAlong(b, indices, each);
  });
}

Value oneHot(Builder &b, Value indices, const Size &depth, int64_t axis, Value on, Value off) {
  Value column = unsqueeze(b, b.cast(indices, ElementType::I64), {axis});
  Value positions = b.alongAxis(range(b, 0, 1, depth, ElementType::I64), axis, rankOf(column));
  return b.select(b.map(Equal, {column, positions}), on, off);
}

std::pair<Value, Value> topK(Builder &b, Value input, int64_t axis, const Size &count,
                             bool smallest) {
  auto op = b.kernel<nn::TopKOp>(
      input, {b.attribute("axis", resolveAxis(axis, rankOf(input))), b.attribute("count", count)});
  op.setSmallest(smallest);
  return {op.getValues(), op.getIndices()};
}

Value scan(Builder &b, Function combiner, Value input, int64_t axis) {
  return b.kernel<nn::ScanOp>(input, {b.attribute("axis", resolveAxis(axis, rankOf(input))),
                                      b.attribute("combiner", combiner)});
}

Value matmul(Builder &b, Value lhs, Value rhs) {
  require(rankOf(lhs) > 0 && rankOf(rhs) > 0, "a matrix product cannot have a scalar operand");
  if (rankOf(rhs) == 1)
    return squeeze(b, matmul(b, lhs, unsqueeze(b, rhs, {1})), {-1});
  if (rankOf(lhs) == 1)
    return squeeze(b, matmul(b, unsqueeze(b, lhs, {0}), rhs), {-2});
  Sizes left = sizesOf(lhs), right = sizesOf(rhs);
  require(left.back() == right.end()[-2] || !(left.back() - right.end()[-2]).isFixed(),
          "cannot multiply {} by {}", left.str(), right.str());
  if (typeOf(lhs) != ElementType::F32) {
    Value products = b.mul(unsqueeze(b, lhs, {-1}), unsqueeze(b, rhs, {-3}));
    return squeeze(b, b.reduce(Add, products, {-2}), {-2});
  }
  if (right.size() == 2 && nn::dependsOnlyOnConstants(rhs))
    return b.dense(lhs, b.transpose(rhs, {1, 0}));

  const Sizes batch =
      b.agreeToBroadcast(left.part(0, left.size() - 2), right.part(0, right.size() - 2));
  auto withBatch = [&](Value matrices) {
    Sizes shape = batch;
    shape.insert(shape.end(), {extentAlong(matrices, -2), extentAlong(matrices, -1)});
    return b.broadcast(matrices, shape);
  };
  return b.kernel<nn::MatmulOp>({withBatch(lhs), withBatch(rhs)});
}

} // namespace nncc::compose
