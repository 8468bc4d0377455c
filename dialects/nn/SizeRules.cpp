#include "dialects/nn/SizeRules.h"

#include "dialects/nn/Builder.h"
#include "runtime/kernels/Coding.h"

namespace nncc::nn {

Sizes SizeQuery::attribute(StringRef name) const {
  return toSizes(mlir::NamedAttrList(attributes).get(name));
}

Sizes broadcastSizes(const Sizes &a, const Sizes &b) {
  if (a.size() < b.size())
    return broadcastSizes(b, a);
  Sizes result = a;
  for (auto [size, other] : llvm::zip(llvm::reverse(result), llvm::reverse(b))) {
    if (size != 1 && other != 1 && other != size)
      fail("the shapes {} and {} do not broadcast", a.str(), b.str());
    size = size == 1 ? other : size;
  }
  return result;
}

static size_t axisOf(const SizeQuery &query) { return query.attribute("axis")[0].fixed(); }

Sizes requireFixedSizes(SizeQuery &query) {
  for (Value operand : query.operands)
    shapeOf(operand);
  return {};
}

Sizes sizesOfInput(SizeQuery &query) { return sizesOf(query.operands[0]); }
Sizes sizesOfIota(SizeQuery &query) { return query.attribute("count"); }

Sizes sizesOfMap(SizeQuery &query) {
  Sizes sizes;
  for (Value operand : query.operands)
    sizes = query.builder.agreeToBroadcast(sizes, sizesOf(operand));
  for (Value &operand : query.operands)
    operand = query.builder.cutToBroadcast(operand, sizes);
  return sizes;
}

Sizes sizesOfConcat(SizeQuery &query) {
  const size_t joined = axisOf(query);
  Sizes sizes = sizesOf(query.operands[0]);
  sizes[joined] = 0;
  for (Value piece : query.operands) {
    const Sizes own = sizesOf(piece);
    require(own.size() == sizes.size(), "cannot join {} to {}", own.str(),
            sizesOf(query.operands[0]).str());
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      sizes[axis] =
          axis == joined ? sizes[axis] + own[axis] : query.builder.agree(sizes[axis], own[axis]);
  }
  for (Value &piece : query.operands)
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      if (axis != joined)
        piece = query.builder.cut(piece, axis, sizes[axis]);
  return sizes;
}

/// `resize` is given a spatial axis, its size, its stride, and the window's extent less the
/// padding.
static Sizes
slideOver(SizeQuery &query, const Shape &kernel,
          llvm::function_ref<Size(size_t, const Size &, int64_t, const Size &)> resize) {
  Sizes sizes = sizesOfInput(query);
  const Sizes strides = query.attribute("strides"), dilations = query.attribute("dilations"),
              pads = query.attribute("pads");
  const size_t rank = kernel.size();
  require(llvm::all_equal({rank + 2, sizes.size(), strides.size() + 2, dilations.size() + 2,
                           pads.size() / 2 + 2}),
          "a {} window does not suit a {} input", formatShape(kernel), sizes.str());
  for (size_t axis = 0; axis < rank; ++axis) {
    const Size uncovered =
        dilations[axis] * (kernel[axis] - 1) + 1 - pads[axis] - pads[rank + axis];
    sizes[axis + 2] = resize(axis, sizes[axis + 2], strides[axis].fixed(), uncovered);
  }
  return sizes;
}

static Size countWindows(size_t, const Size &size, int64_t stride, const Size &uncovered) {
  return floorDiv(size - uncovered, stride) + 1;
}

static int64_t filtersOf(const SizeQuery &query) {
  // Passes rely on the bias being fixed too.
  shapeOf(query.operands[2]);
  return sizeAlong(query.operands[1], 0);
}

/// The weight's axes after its channels.
static Shape kernelOf(const SizeQuery &query) {
  const Shape weight = shapeOf(query.operands[1]);
  require(weight.size() > 2, "a {} weight has no kernel", formatShape(weight));
  return {weight.begin() + 2, weight.end()};
}

Sizes sizesOfPool(SizeQuery &query) {
  return slideOver(query, query.attribute("kernel").fixed(), countWindows);
}

Sizes sizesOfConvolution(SizeQuery &query) {
  Sizes sizes = slideOver(query, kernelOf(query), countWindows);
  sizes[1] = filtersOf(query);
  return sizes;
}

Sizes sizesOfTransposedConvolution(SizeQuery &query) {
  const Sizes extra = query.attribute("output_padding");
  Sizes sizes =
      slideOver(query, kernelOf(query),
                [&](size_t axis, const Size &size, int64_t stride, const Size &uncovered) {
                  return (size - 1) * stride + uncovered + extra[axis];
                });
  sizes[1] = filtersOf(query);
  return sizes;
}

Sizes sizesOfDense(SizeQuery &query) {
  Value &input = query.operands[0];
  const Value weight = query.operands[1];
  input = query.builder.cut(input, -1,
                            query.builder.agree(extentAlong(input, -1), sizeAlong(weight, 1)));
  Sizes sizes = sizesOf(input);
  sizes.back() = filtersOf(query);
  return sizes;
}

static Coding codingOf(const SizeQuery &query) {
  return Coding::of(query.attribute("coding").fixed());
}

Sizes sizesOfCodedDense(SizeQuery &query) {
  Sizes sizes = sizesOfInput(query);
  auto isTransposed = [](mlir::NamedAttribute each) { return each.getName() == "transposed"; };
  const Coding coding = codingOf(query);
  sizes.back() = llvm::any_of(query.attributes, isTransposed) ? coding.columns : coding.rows;
  return sizes;
}

Sizes sizesOfCodedGather(SizeQuery &query) {
  return {extentAlong(query.operands[1], 0), codingOf(query).columns};
}

Sizes sizesOfProduct(SizeQuery &query) {
  Value &lhs = query.operands[0], &rhs = query.operands[1];
  const Size depth = query.builder.agree(extentAlong(lhs, -1), extentAlong(rhs, -2));
  lhs = query.builder.cut(lhs, -1, depth);
  rhs = query.builder.cut(rhs, -2, depth);
  Sizes sizes = sizesOf(lhs);
  sizes.back() = extentAlong(rhs, -1);
  return sizes;
}

Sizes sizesOfAttention(SizeQuery &query) {
  Sizes sizes = sizesOfInput(query);
  sizes.back() = extentAlong(query.operands[2], -1);
  return sizes;
}

Sizes sizesOfReduction(SizeQuery &query) {
  Sizes sizes = sizesOfInput(query);
  for (int64_t axis : query.attribute("axes").fixed())
    sizes[axis] = 1;
  return sizes;
}

static Sizes withAxis(SizeQuery &query, const Size &size) {
  Sizes sizes = sizesOfInput(query);
  sizes[axisOf(query)] = size;
  return sizes;
}

Sizes sizesOfTopK(SizeQuery &query) { return withAxis(query, query.attribute("count")[0]); }
Sizes sizesOfGather(SizeQuery &query) { return withAxis(query, extentAlong(query.operands[1], 0)); }

Sizes sizesOfResample(SizeQuery &query) {
  // Its table is for one size.
  sizeAlong(query.operands[0], axisOf(query));
  return withAxis(query, floorDiv(query.attribute("sources").size(), query.attribute("taps")[0]));
}

Sizes sizesOfScatter(SizeQuery &query) {
  Value &indices = query.operands[1], &updates = query.operands[2];
  const Size count =
      query.builder.agree(extentAlong(indices, 0), extentAlong(updates, axisOf(query)));
  indices = query.builder.cut(indices, 0, count);
  updates = query.builder.cut(updates, axisOf(query), count);
  return sizesOfInput(query);
}

Sizes sizesOfRoiAlign(SizeQuery &query) {
  Value &boxes = query.operands[1], &numbers = query.operands[2];
  const Size count = query.builder.agree(extentAlong(boxes, 0), extentAlong(numbers, 0));
  boxes = query.builder.cut(boxes, 0, count);
  numbers = query.builder.cut(numbers, 0, count);
  Sizes sizes = {count, extentAlong(query.operands[0], 1)};
  llvm::append_range(sizes, query.attribute("bins"));
  return sizes;
}

} // namespace nncc::nn
