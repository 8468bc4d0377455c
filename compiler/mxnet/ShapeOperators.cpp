// Operators that only rearrange elements.

#include "compiler/import/Tensors.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

using nn::sizeAlong;

namespace {
/// The special sizes in a new shape, which the two reshape operators number differently.
struct ReshapeCodes {
  int64_t copyOne, dropUnit, copyRest, merge, split;
};
constexpr int64_t noCode = std::numeric_limits<int64_t>::min();
constexpr ReshapeCodes classicCodes{0, noCode, -2, -3, -4}, numpyCodes{-2, -3, -4, -5, -6};
} // namespace

/// Walks the codes with a cursor on the input's axes. The result may have a -1.
static Sizes decodeShape(Dims codes, std::span<const Size> input, const ReshapeCodes &meaning) {
  auto take = [](auto &list, const char *what) {
    require(!list.empty(), "the new shape needs more {} than there are", what);
    return std::exchange(list, list.subspan(1)).front();
  };
  Sizes shape;
  while (!codes.empty()) {
    int64_t code = take(codes, "values");
    if (code == meaning.copyOne) {
      shape.push_back(take(input, "axes"));
    } else if (code == meaning.dropUnit) {
      require(take(input, "axes") == 1, "only an axis of size 1 can be dropped");
    } else if (code == meaning.copyRest) {
      llvm::append_range(shape, std::exchange(input, {}));
    } else if (code == meaning.merge) {
      shape.push_back(take(input, "axes") * take(input, "axes"));
    } else if (code == meaning.split) {
      Size whole = take(input, "axes"), outer = take(codes, "values"),
           inner = take(codes, "values");
      outer = outer == -1 ? floorDiv(whole, inner) : outer;
      inner = inner == -1 ? floorDiv(whole, outer) : inner;
      require(outer.planned() > 0 && (outer * inner).planned() == whole.planned(),
              "cannot split an axis of size {} as asked", whole.str());
      shape.insert(shape.end(), {outer, inner});
    } else {
      require(code >= -1, "{} has no meaning in a new shape", code);
      shape.push_back(code);
      input = input.subspan(!input.empty());
    }
  }
  return shape;
}

static Value reshapeByCodes(Node &node, Builder &b, const Shape &codes,
                            const ReshapeCodes &meaning) {
  Sizes input = sizesOf(node.input());
  bool isReversed = node.boolean("reverse");
  auto orient = [&]<typename List>(const List &sizes) {
    return isReversed ? List(sizes.rbegin(), sizes.rend()) : sizes;
  };
  return compose::reshapeInferring(b, node.input(),
                                   orient(decodeShape(orient(codes), orient(input), meaning)));
}

static Value reshape(Node &node, Builder &b) {
  Shape codes = node.integers("shape");
  Sizes target = node.integers("target_shape");
  bool keepsBatch = node.boolean("keep_highest");
  if (!codes.empty())
    return reshapeByCodes(node, b, codes, classicCodes);
  node.ignore({"reverse"});
  require(!target.empty(), "the attribute 'shape' is missing");
  std::ranges::replace(target, 0, -1);
  if (keepsBatch)
    target[0] = nn::extentAlong(node.input(), 0);
  return compose::reshapeInferring(b, node.input(), target);
}

static Value reshapeLike(Node &node, Builder &b) {
  auto axesOf = [&](Shape &shape, const std::string &side) {
    int64_t rank = shape.size(), begin = node.integer(side + "_begin", 0),
            end = node.integer(side + "_end", rank);
    begin += begin < 0 ? rank : 0;
    end += end < 0 ? rank : 0;
    require(0 <= begin && begin <= end && end <= rank, "{}_begin and {}_end are out of range", side,
            side);
    return std::pair(shape.begin() + begin, shape.begin() + end);
  };
  Shape shape = shapeOf(node.input(0)), other = shapeOf(node.input(1));
  auto [begin, end] = axesOf(shape, "lhs");
  auto [otherBegin, otherEnd] = axesOf(other, "rhs");
  shape.insert(shape.erase(begin, end), otherBegin, otherEnd);
  return b.reshape(node.input(0), shape);
}

static void addReshapes(OperatorTable &table) {
  table.add("Reshape reshape", reshape);
  table.add("_npx_reshape", [](Node &node, Builder &b) {
    node.choice("order", {"C"});
    return reshapeByCodes(node, b, node.integers("newshape"), numpyCodes);
  });
  table.add("_np_reshape _npi_reshape", [](Node &node, Builder &b) {
    node.choice("order", {"C"});
    return compose::reshapeInferring(b, node.input(), node.integers("newshape"));
  });
  table.add("reshape_like _npx_reshape_like", reshapeLike);
  table.add("Flatten flatten _npx_batch_flatten",
            [](Node &node, Builder &b) { return compose::flatten(b, node.input(), 1); });
  table.add("expand_dims _npi_expand_dims", [](Node &node, Builder &b) {
    return compose::unsqueeze(b, node.input(), {node.integer("axis")});
  });
  table.add("squeeze _np_squeeze _npi_squeeze", [](Node &node, Builder &b) {
    Shape axes = node.has("axis") ? node.integers("axis") : compose::unitAxes(node.input());
    return node.scalarAsVector(b, compose::squeeze(b, node.input(), axes));
  });
  table.add("transpose _np_transpose _npi_transpose", [](Node &node, Builder &b) {
    return compose::transpose(b, node.input(), node.integers("axes"));
  });
  table.add("SwapAxis swapaxes _npi_swapaxes", [](Node &node, Builder &b) {
    return compose::swapAxes(b, node.input(), node.integer("dim1", 0), node.integer("dim2", 0));
  });
  table.add("depth_to_space", [](Node &node, Builder &b) {
    return compose::depthToSpace(b, node.input(), node.integer("block_size"),
                                 /*blocksOutermost=*/true);
  });
  table.add("space_to_depth", [](Node &node, Builder &b) {
    return compose::spaceToDepth(b, node.input(), node.integer("block_size"));
  });
}

static Value slice(Node &node, Builder &b) {
  auto begins = node.optionalIntegers("begin"), ends = node.optionalIntegers("end"),
       steps = node.optionalIntegers("step");
  require(begins.size() == ends.size() && steps.size() <= ends.size(),
          "begin, end and step differ in length");
  steps.resize(ends.size());
  Value result = node.input();
  for (size_t axis = 0; axis < ends.size(); ++axis)
    result = compose::slice(b, result, axis, begins[axis], ends[axis], steps[axis].value_or(1));
  return result;
}

static Value sliceAxis(Node &node, Builder &b) {
  int64_t axis = node.integer("axis"), size = sizeAlong(node.input(), axis);
  auto resolve = [&](int64_t position) { return position < 0 ? position + size : position; };
  int64_t begin = resolve(node.integer("begin")), end = resolve(node.integer("end", size));
  return b.slice(node.input(), axis, begin, end - begin);
}

static Value sliceLike(Node &node, Builder &b) {
  Value result = node.input(0);
  Shape axes = node.integers("axes");
  for (int64_t axis :
       axes.empty() ? rowMajorOrder(rankOf(result)) : nn::resolveAxes(axes, rankOf(result)))
    result = b.slice(result, axis, 0, sizeAlong(node.input(1), axis));
  return result;
}

static Value crop(Node &node, Builder &b) {
  node.ignore({"num_args"});
  Value result = node.input(0);
  Shape sizes = node.perAxis("h_w", 2, 0), offsets = node.perAxis("offset", 2, 0);
  for (int64_t axis : {2, 3}) {
    int64_t size = node.inputCount() > 1 ? sizeAlong(node.input(1), axis) : sizes[axis - 2];
    int64_t start =
        node.boolean("center_crop") ? (sizeAlong(result, axis) - size) / 2 : offsets[axis - 2];
    result = b.slice(result, axis, start, size);
  }
  return result;
}

/// Into `count` equal parts or, if that is 0, at the positions in `indices`.
static Results split(Node &node, Builder &b, int64_t count) {
  int64_t axis = node.integer("axis", 1), size = sizeAlong(node.input(), axis);
  require(count >= 0 && count <= size, "cannot split an axis of size {} into {} parts", size,
          count);
  Shape sizes(count, size / std::max<int64_t>(count, 1)), starts = node.integers("indices");
  for (size_t i = 0; count == 0 && i < starts.size(); ++i)
    sizes.push_back((i + 1 < starts.size() ? starts[i + 1] : size) - starts[i]);
  Results parts = compose::split(b, node.input(), axis, sizes);
  if (node.boolean("squeeze_axis"))
    for (Value &part : parts)
      part = node.scalarAsVector(b, compose::squeeze(b, part, {axis}));
  return parts;
}

static void addSlices(OperatorTable &table) {
  table.add("slice crop _npi_slice _npx_slice", slice);
  table.add("slice_axis", sliceAxis);
  table.add("slice_like _npx_slice_like", sliceLike);
  table.add("Crop", crop);
  table
      .add("SliceChannel split _npx_slice_channel",
           [](Node &node, Builder &b) { return split(node, b, node.integer("num_outputs")); })
      .numbersOutputs = true;
  table.add("_split_v2 _npi_split",
            [](Node &node, Builder &b) { return split(node, b, node.integer("sections", 0)); });
  table.add("reverse flip _npi_flip", [](Node &node, Builder &b) {
    Value result = node.input();
    for (int64_t axis : node.has("axis") ? node.integers("axis") : rowMajorOrder(rankOf(result)))
      result = compose::reverse(b, result, axis);
    return result;
  });
}

static Value pad(Node &node, Builder &b) {
  using enum compose::PadMode;
  Value result = node.input();
  std::string mode = node.choice("mode", {"constant", "edge", "reflect"});
  Shape widths = node.perAxis("pad_width", 2 * rankOf(result), 0);
  node.ignore({"reflect_type"});
  Value filler =
      b.scalar(node.real("constant_value", node.real("constant_values", 0)), typeOf(result));
  for (int64_t axis = 0; axis < rankOf(result); ++axis)
    result = compose::pad(b, result, axis, widths[2 * axis], widths[2 * axis + 1],
                          mode == "edge"      ? Edge
                          : mode == "reflect" ? Reflect
                                              : Constant,
                          filler);
  return result;
}

static Value broadcastAxes(Builder &b, Value input, const Shape &axes, const Shape &sizes) {
  require(axes.size() == sizes.size(), "expected a size for each of the {} axes", axes.size());
  Shape shape = shapeOf(input);
  for (auto [axis, size] : llvm::zip(axes, sizes))
    shape[nn::resolveAxis(axis, shape.size())] = size;
  return b.broadcast(input, shape);
}

static void addRepetitions(OperatorTable &table) {
  table.add("tile _npi_tile", [](Node &node, Builder &b) {
    return compose::tile(b, node.input(), node.integers("reps"));
  });
  table.add("repeat _npi_repeat", [](Node &node, Builder &b) {
    Value input = node.has("axis") ? node.input() : compose::ravel(b, node.input());
    return compose::repeat(b, input, node.integer("axis", 0), node.integer("repeats"));
  });
  table.add("broadcast_to _npi_broadcast_to", [](Node &node, Builder &b) {
    Shape shape = node.integers("shape"), input = shapeOf(node.input());
    for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(input)))
      size = size <= 0 ? own : size;
    return b.broadcast(node.input(), shape);
  });
  table.add("broadcast_axis broadcast_axes", [](Node &node, Builder &b) {
    return broadcastAxes(b, node.input(), node.integers("axis"), node.integers("size"));
  });
  table.add("broadcast_like _npx_broadcast_like", [](Node &node, Builder &b) {
    Shape axes = node.integers("lhs_axes"), sizes = node.integers("rhs_axes");
    for (int64_t &size : sizes)
      size = sizeAlong(node.input(1), size);
    return axes.empty() ? b.broadcast(node.input(0), shapeOf(node.input(1)))
                        : broadcastAxes(b, node.input(0), axes, sizes);
  });
}

void addShapeOperators(OperatorTable &table) {
  addReshapes(table);
  addSlices(table);
  addRepetitions(table);
  table.add("Pad pad _npx_pad _npi_pad", pad);
  table.add("Concat concat _rnn_param_concat _npi_rnn_param_concat",
            [](Node &node, Builder &b) { return b.concat(node.inputs(), node.integer("dim", 1)); });
  table
      .add("_npi_concatenate",
           [](Node &node, Builder &b) {
             SmallVector<Value> inputs = node.inputs();
             if (node.isNone("axis") || node.isNone("dim"))
               for (Value &input : inputs)
                 input = compose::ravel(b, input);
             return b.concat(inputs, node.integer("axis", node.integer("dim", 0)));
           })
      .outputNames = {"out"};
  table.add("stack _npi_stack", [](Node &node, Builder &b) {
    return compose::stack(b, node.inputs(), node.integer("axis", 0));
  });
}

} // namespace nncc::mxnet
