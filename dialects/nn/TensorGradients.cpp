// The gradients of views, data movement and reductions.

#include "dialects/nn/Backward.h"
#include "runtime/core/Index.h"

namespace nncc::nn {

using enum Function;

static Value scatter(Builder &b, Function combiner, Value target, Value indices, Value updates,
                     int64_t axis) {
  return b.kernel<ScatterOp>({target, indices, updates},
                             {b.attribute("axis", axis), b.attribute("combiner", combiner)});
}

void ReshapeOp::differentiate(Backward &b) {
  b.give(getInput(), b.reshape(b.take(*this), shapeOf(getInput())));
}

void TransposeOp::differentiate(Backward &b) {
  Shape inverse(getPermutation().size());
  for (auto [position, axis] : llvm::enumerate(getPermutation()))
    inverse[axis] = position;
  b.give(getInput(), b.transpose(b.take(*this), inverse));
}

void BroadcastOp::differentiate(Backward &b) { b.give(getInput(), b.take(*this)); }

void StraightThroughOp::differentiate(Backward &b) { b.give(getSurrogate(), b.take(*this)); }

void SliceOp::differentiate(Backward &b) {
  Value dy = b.take(*this);
  Shape whole = shapeOf(getInput());
  for (int64_t axis = 0; axis < std::ssize(whole); ++axis) {
    int64_t start = getStarts()[axis].fixed(), step = getSteps()[axis], size = sizeAlong(dy, axis);
    if (step < 0) {
      dy = b.slice(dy, axis, size - 1, size, -1);
      start -= (size - 1) * (step = -step);
    }
    Shape widened = shapeOf(dy);
    widened[axis] = whole[axis];
    if (step != 1 && size > 1) {
      Shape positions;
      for (int64_t i = 0; i < size; ++i)
        positions.push_back(start + i * step);
      dy = scatter(b, Add, b.full(widened, 0), b.integers(positions), dy, axis);
    } else if (size != whole[axis]) {
      if (widened == whole)
        return b.givePart(getInput(), axis, start, dy);
      dy = b.surround(dy, axis, start, whole[axis]);
    }
  }
  b.give(getInput(), dy);
}

void ConcatOp::differentiate(Backward &b) {
  Value dy = b.take(*this);
  int64_t start = 0;
  for (Value piece : getInputs()) {
    int64_t size = sizeAlong(piece, getAxis());
    b.give(piece, [&] { return b.slice(dy, getAxis(), start, size); });
    start += size;
  }
}

void GatherOp::differentiate(Backward &b) {
  // Adding into the sum so far spares a tensor as large as an embedding's table.
  Value sum = b.take(getInput());
  b.give(getInput(), scatter(b, Add, sum ? sum : b.full(shapeOf(getInput()), 0), getIndices(),
                             b.take(*this), getAxis()));
}

void ScatterOp::differentiate(Backward &b) {
  require(getCombiner() == Add || getCombiner() == Identity,
          "a scatter that combines with '{}' has no gradient", nameOf(getCombiner()));
  Value dy = b.take(*this);
  b.give(getUpdates(), [&] {
    return b.kernel<GatherOp>({dy, getIndices()}, b.attribute("axis", int64_t(getAxis())))
        .getResult();
  });
  b.give(getInput(), [&] {
    return getCombiner() == Add ? dy
                                : scatter(b, Identity, dy, getIndices(),
                                          b.full(shapeOf(getUpdates()), 0), getAxis());
  });
}

void TopKOp::differentiate(Backward &b) {
  Layout input = rowMajorLayout(getInput());
  Shape lines = input.shape, starts;
  lines[getAxis()] = 1;
  forEachIndex(lines, [&](Dims first) { starts.push_back(input.offsetOf(first)); });
  Value positions = b.add(b.mul(getIndices(), static_cast<double>(input.strides[getAxis()])),
                          b.reshape(b.integers(starts), lines));
  Shape flat = {elementCount(shapeOf(positions))};
  Value spread = scatter(b, Add, b.full({input.elements()}, 0), b.reshape(positions, flat),
                         b.reshape(b.take(getValues()), flat), 0);
  b.give(getInput(), b.reshape(spread, input.shape));
}

void ResampleOp::differentiate(Backward &b) {
  // Each input gathers from the results that it went into.
  std::vector<std::vector<std::pair<int64_t, float>>> readers(sizeAlong(getInput(), getAxis()));
  size_t taps = 1;
  for (auto [tap, source, weight] : llvm::enumerate(getSources(), getWeights())) {
    if (weight != 0)
      readers[source].emplace_back(tap / getTaps(), weight);
    taps = std::max(taps, readers[source].size());
  }
  Shape sources;
  std::vector<float> weights;
  for (auto &list : readers) {
    list.resize(taps, {list.empty() ? 0 : list.back().first, 0});
    llvm::append_range(sources, llvm::make_first_range(list));
    llvm::append_range(weights, llvm::make_second_range(list));
  }
  b.give(getInput(), b.kernel<ResampleOp>(b.take(*this), {b.attribute("axis", int64_t(getAxis())),
                                                          b.attribute("taps", int64_t(taps)),
                                                          b.attribute("sources", sources),
                                                          b.attribute("weights", weights)})
                         .getResult());
}

void ScanOp::differentiate(Backward &b) {
  require(getCombiner() == Add, "a running product has no gradient");
  int64_t size = sizeAlong(getInput(), getAxis());
  auto reverse = [&](Value x) { return b.slice(x, getAxis(), size - 1, size, -1); };
  b.give(getInput(), reverse(b.kernel<ScanOp>(reverse(b.take(*this)), kernelAttributes(*this))));
}

void DeterminantOp::differentiate(Backward &b) {
  b.give(getInput(), b.mul(b.take(getResult()), getCofactors()));
}

/// The product of all the other elements along `axes`.
static Value productOfOthers(Builder &b, Value x, const Shape &axes) {
  Value isZero = b.select(x, 0.0, 1.0), nonzero = b.add(x, isZero);
  Value otherZeros = b.sub(b.sum(isZero, axes), isZero);
  return b.select(otherZeros, 0.0, b.div(b.reduce(Mul, nonzero, axes), nonzero));
}

void ReduceOp::differentiate(Backward &b) {
  Value x = getInput(), dy = b.take(*this);
  if (getAverage())
    dy = b.mul(dy, 1.0 / elementCount(permuted(shapeOf(x), getAxes())));
  if (getCombiner() == Add)
    return b.give(x, dy);
  if (getCombiner() == Mul)
    return b.give(x, b.mul(dy, productOfOthers(b, x, getAxes())));
  // Equal extremes share it.
  Value isExtreme = b.select(b.map(Equal, {x, getResult()}), 1.0, 0.0);
  b.give(x, b.mul(isExtreme, b.div(dy, b.sum(isExtreme, getAxes()))));
}

} // namespace nncc::nn
