#include "compiler/import/Tensors.h"

namespace nncc::compose {

using enum Function;
using nn::resolveAxis;
using nn::sizeAlong;

Value flatten(Builder &b, Value input, int64_t axis) {
  Shape shape = shapeOf(input);
  require(axis >= 0 && axis <= std::ssize(shape), "a tensor of rank {} has no axis {}",
          shape.size(), axis);
  return b.reshape(
      input, {elementCount(Dims(shape).first(axis)), elementCount(Dims(shape).subspan(axis))});
}

Value ravel(Builder &b, Value input) { return b.reshape(input, {elementCount(shapeOf(input))}); }

Value reshapeInferring(Builder &b, Value input, Shape shape) {
  if (auto open = llvm::find(shape, -1); open != shape.end()) {
    require(llvm::count(shape, -1) == 1, "only one size of a new shape can be -1");
    Shape given = shape;
    *open = 1;
    int64_t known = elementCount(shape), total = elementCount(shapeOf(input));
    require(known > 0 && total % known == 0, "cannot reshape {} to {}", formatShape(shapeOf(input)),
            formatShape(given));
    *open = total / known;
  }
  return b.reshape(input, shape);
}

Value unsqueeze(Builder &b, Value input, const Shape &axes) {
  Shape shape = shapeOf(input);
  for (int64_t axis : nn::resolveAxes(axes, shape.size() + axes.size()))
    shape.insert(shape.begin() + axis, 1);
  return b.reshape(input, shape);
}

Value squeeze(Builder &b, Value input, const Shape &axes) {
  Shape shape = shapeOf(input), sorted = nn::resolveAxes(axes, rankOf(input));
  for (int64_t axis : llvm::reverse(sorted)) {
    require(shape[axis] == 1, "cannot drop axis {}, which has size {}", axis, shape[axis]);
    shape.erase(shape.begin() + axis);
  }
  return b.reshape(input, shape);
}

Shape unitAxes(Value input) {
  Shape axes = rowMajorOrder(rankOf(input));
  std::erase_if(axes, [&](int64_t axis) { return sizeAlong(input, axis) != 1; });
  return axes;
}

Value swapAxes(Builder &b, Value input, int64_t first, int64_t second) {
  Shape order = rowMajorOrder(rankOf(input));
  std::swap(order[resolveAxis(first, order.size())], order[resolveAxis(second, order.size())]);
  return b.transpose(input, order);
}

Value transpose(Builder &b, Value input, Shape permutation) {
  if (permutation.empty())
    llvm::append_range(permutation, llvm::reverse(llvm::seq(rankOf(input))));
  return b.transpose(input, permutation);
}

Value slice(Builder &b, Value input, int64_t axis, std::optional<int64_t> begin,
            std::optional<int64_t> end, int64_t step) {
  require(step != 0, "a slice cannot have step 0");
  int64_t size = sizeAlong(input, axis), low = step > 0 ? 0 : -1, high = step > 0 ? size : size - 1;
  step = std::clamp(step, -size - 1, size + 1);
  auto resolve = [&](int64_t position) {
    return std::clamp(position < 0 ? position + size : position, low, high);
  };
  int64_t first = begin ? resolve(*begin) : step > 0 ? low : high;
  int64_t stop = end ? resolve(*end) : step > 0 ? high : low;
  int64_t distance = std::max<int64_t>(step > 0 ? stop - first : first - stop, 0);
  return b.slice(input, axis, first, ceilDiv(distance, std::abs(step)), step);
}

Value reverse(Builder &b, Value input, int64_t axis) { return slice(b, input, axis, {}, {}, -1); }

SmallVector<Value> split(Builder &b, Value input, int64_t axis, const Shape &sizes) {
  SmallVector<Value> parts;
  int64_t start = 0;
  for (int64_t size : sizes)
    parts.push_back(b.slice(input, axis, std::exchange(start, checkedAdd(start, size)), size));
  require(start == sizeAlong(input, axis),
          "parts with {} elements in all cannot make up an axis of size {}", start,
          sizeAlong(input, axis));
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
static Value replicate(Builder &b, Value input, int64_t axis, int64_t copies, bool ofEachElement) {
  axis = resolveAxis(axis, rankOf(input));
  Shape shape = shapeOf(input), spread = shape;
  spread.insert(spread.begin() + axis + ofEachElement, copies);
  shape[axis] = checkedMul(shape[axis], copies);
  return b.reshape(b.broadcast(unsqueeze(b, input, {axis + ofEachElement}), spread), shape);
}

Value tile(Builder &b, Value input, Shape repeats) {
  if (std::ssize(repeats) > rankOf(input))
    input = unsqueeze(b, input, rowMajorOrder(repeats.size() - rankOf(input)));
  for (int64_t axis = -1; axis >= -std::ssize(repeats); --axis)
    input = replicate(b, input, axis, repeats.end()[axis], false);
  return input;
}

Value repeat(Builder &b, Value input, int64_t axis, int64_t repeats) {
  return replicate(b, input, axis, repeats, true);
}

Value pad(Builder &b, Value input, int64_t axis, int64_t before, int64_t after, PadMode mode,
          Value filler) {
  axis = resolveAxis(axis, rankOf(input));
  int64_t cropBefore = std::min<int64_t>(before, 0), cropAfter = std::min<int64_t>(after, 0);
  int64_t size = checkedAdd(sizeAlong(input, axis), checkedAdd(cropBefore, cropAfter));
  input = b.slice(input, axis, checkedMul(cropBefore, -1), size);
  before -= cropBefore;
  after -= cropAfter;
  auto withSize = [&](int64_t count) {
    Shape shape = shapeOf(input);
    shape[axis] = count;
    return shape;
  };
  if (before == 0 && after == 0)
    return input;
  if (mode == PadMode::Constant)
    return b.concat(
        {b.broadcast(filler, withSize(before)), input, b.broadcast(filler, withSize(after))}, axis);

  require(size > 0, "an empty axis has no border to repeat");
  Shape sources(elementCount(Shape{checkedAdd(size, checkedAdd(before, after))}));
  for (auto [index, source] : llvm::enumerate(sources)) {
    int64_t position = static_cast<int64_t>(index) - before;
    int64_t period = mode == PadMode::Wrap ? size : 2 * size - 2,
            phase = apply(Mod, position, period);
    source = mode == PadMode::Edge ? std::clamp<int64_t>(position, 0, size - 1)
             : phase < size        ? phase
                                   : period - phase;
  }
  return gather(b, input, b.integers(sources), axis);
}

static std::array<int64_t, 4> imageSizes(Value input, int64_t block) {
  Shape shape = shapeOf(input);
  require(shape.size() == 4 && block > 0 && block < 1 << 20,
          "cannot move blocks of {} in a {} tensor", block, formatShape(shape));
  return {shape[0], shape[1], shape[2], shape[3]};
}

Value depthToSpace(Builder &b, Value input, int64_t block, bool blocksOutermost) {
  auto [batch, channels, height, width] = imageSizes(input, block);
  int64_t depth = channels / (block * block);
  Value moved = blocksOutermost
                    ? b.transpose(b.reshape(input, {batch, block, block, depth, height, width}),
                                  {0, 3, 4, 1, 5, 2})
                    : b.transpose(b.reshape(input, {batch, depth, block, block, height, width}),
                                  {0, 1, 4, 2, 5, 3});
  return b.reshape(moved, {batch, depth, height * block, width * block});
}

Value spaceToDepth(Builder &b, Value input, int64_t block) {
  auto [batch, channels, height, width] = imageSizes(input, block);
  Value split = b.reshape(input, {batch, channels, height / block, block, width / block, block});
  return b.reshape(b.transpose(split, {0, 3, 5, 1, 2, 4}),
                   {batch, channels * block * block, height / block, width / block});
}

Value range(Builder &b, double start, double step, int64_t count, ElementType type) {
  auto [array, data] = Array::allocate(type, {std::max<int64_t>(count, 0)});
  for (int64_t i = 0; i < count; ++i)
    store(type, data, i, start + i * step);
  return b.constant(array);
}

Value positionsAlong(Builder &b, Value like, int64_t axis, ElementType type) {
  return b.alongAxis(range(b, 0, 1, sizeAlong(like, axis), type), axis, rankOf(like));
}

/// A slice, if the indices are constant and evenly spaced. Throws if a constant one is out of
/// range.
static Value gatherAsSlice(Builder &b, Value input, Value indices, int64_t axis) {
  if (!nn::dependsOnlyOnConstants(indices) || sizeAlong(indices, 0) == 0)
    return nullptr;
  Shape positions = nn::evaluate(indices).values<int64_t>();
  int64_t size = sizeAlong(input, axis);
  for (int64_t &position : positions) {
    require(position >= -size && position < size, "the index {} is outside an axis of size {}",
            position, size);
    position += position < 0 ? size : 0;
  }
  int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  auto isUneven = [&](int64_t x, int64_t y) { return y - x != step; };
  if (std::ranges::adjacent_find(positions, isUneven) != positions.end())
    return nullptr;
  return b.slice(input, axis, positions[0], positions.size(), step);
}

Value gather(Builder &b, Value input, Value indices, int64_t axis) {
  axis = resolveAxis(axis, rankOf(input));
  Shape shape = shapeOf(input), inserted = shapeOf(indices);
  shape.insert(shape.erase(shape.begin() + axis), inserted.begin(), inserted.end());
  Value vector = ravel(b, indices), picked = gatherAsSlice(b, input, vector, axis);
  return b.reshape(
      picked ? picked : b.kernel<nn::GatherOp>({input, vector}, b.attribute("axis", axis)), shape);
}

Value linearIndices(Builder &b, ValueRange indices, Dims shape) {
  require(!indices.empty() && indices.size() <= shape.size(), "cannot index {} with {} coordinates",
          formatShape(shape), indices.size());
  double total = elementCount(shape.first(indices.size()));
  Value linear = b.scalar(0, ElementType::I64), isValid = b.scalar(1, ElementType::Bool);
  for (auto [given, size] : llvm::zip(indices, shape)) {
    Value index = b.cast(given, ElementType::I64),
          wrapped = b.map(Mod, {index, static_cast<double>(size)});
    Value inRange = b.map(Equal, {index, b.map(Clip, {index, -1.0 * size, size - 1.0})});
    isValid = b.map(Min, {isValid, inRange});
    linear = b.add(b.mul(linear, static_cast<double>(size)), wrapped);
  }
  return b.select(isValid, linear, total);
}

Value gatherPoints(Builder &b, Value input, ValueRange indices) {
  Shape shape = shapeOf(input);
  Value linear = linearIndices(b, indices, shape);
  shape.erase(shape.begin() + 1, shape.begin() + indices.size());
  shape[0] = -1;
  return gather(b, reshapeInferring(b, input, shape), linear, 0);
}

SmallVector<Value> elementIndices(Builder &b, Value indices, int64_t axis) {
  axis = resolveAxis(axis, rankOf(indices));
  return llvm::map_to_vector(llvm::seq(rankOf(indices)), [&](int64_t each) {
    return each == axis ? indices : positionsAlong(b, indices, each);
  });
}

Value oneHot(Builder &b, Value indices, int64_t depth, int64_t axis, Value on, Value off) {
  Value column = unsqueeze(b, b.cast(indices, ElementType::I64), {axis});
  Value positions = b.alongAxis(range(b, 0, 1, depth, ElementType::I64), axis, rankOf(column));
  return b.select(b.map(Equal, {column, positions}), on, off);
}

std::pair<Value, Value> topK(Builder &b, Value input, int64_t axis, int64_t count, bool smallest) {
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
  Shape left = shapeOf(lhs), right = shapeOf(rhs);
  require(left.back() == right.end()[-2], "cannot multiply {} by {}", formatShape(left),
          formatShape(right));
  if (right.size() == 2 && nn::dependsOnlyOnConstants(rhs))
    return b.dense(lhs, b.transpose(rhs, {1, 0}));

  Shape batch =
      broadcastShapes(Dims(left).first(left.size() - 2), Dims(right).first(right.size() - 2));
  auto withBatch = [&](Value matrices) {
    Shape shape = batch;
    shape.insert(shape.end(), {sizeAlong(matrices, -2), sizeAlong(matrices, -1)});
    return b.broadcast(matrices, shape);
  };
  return b.kernel<nn::MatmulOp>({withBatch(lhs), withBatch(rhs)});
}

} // namespace nncc::compose
