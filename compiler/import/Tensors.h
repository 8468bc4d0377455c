#pragma once

#include "dialects/nn/Builder.h"

/// Tensor operators that both importers compose from `nn` primitives, with NumPy's meanings.
namespace nncc::compose {

using nn::Builder;

/// Merges the axes before `axis` into one, and the rest into another.
Value flatten(Builder &b, Value input, int64_t axis);
/// Makes a vector of all the elements.
Value ravel(Builder &b, Value input);
/// Reshapes, working out one size given as -1.
Value reshapeInferring(Builder &b, Value input, Sizes shape);
/// As int64s.
Value vectorOf(Builder &b, const Sizes &sizes);
/// `axes` are positions in the result.
Value unsqueeze(Builder &b, Value input, const Shape &axes);
Value squeeze(Builder &b, Value input, const Shape &axes);
/// The axes of size 1.
Shape unitAxes(Value input);
Value swapAxes(Builder &b, Value input, int64_t first, int64_t second);
Value moveAxis(Builder &b, Value input, int64_t from, int64_t to);
/// With no permutation, reverses the axes.
Value transpose(Builder &b, Value input, Shape permutation);

/// The first position and the count of Python's [begin:end:step], on an axis of that size.
std::pair<Size, Size> resolveSlice(const Size &size, const std::optional<Size> &begin,
                                   const std::optional<Size> &end, int64_t step);
/// Python's input[begin:end:step] along one axis.
Value slice(Builder &b, Value input, int64_t axis, const std::optional<Size> &begin,
            const std::optional<Size> &end, int64_t step = 1);
/// `count` elements, from the position that an int64 scalar gives.
Value sliceFrom(Builder &b, Value input, int64_t axis, Value first, const Size &count,
                int64_t step = 1);
/// One position along `axis`, without that axis.
Value item(Builder &b, Value input, int64_t axis, const Size &position);
Value reverse(Builder &b, Value input, int64_t axis);
SmallVector<Value> split(Builder &b, Value input, int64_t axis, const Sizes &sizes);
/// As many of `chunk` as fit in `total`, and then what is left.
Shape chunkSizes(int64_t total, int64_t chunk);
Value stack(Builder &b, ValueRange inputs, int64_t axis);
Value tile(Builder &b, Value input, const Sizes &repeats);
/// Repeats each element along `axis`.
Value repeat(Builder &b, Value input, int64_t axis, const Size &repeats);

enum class PadMode : uint8_t { Constant, Edge, Reflect, Wrap };
/// A negative amount crops. `filler` is a scalar, used by the constant mode.
Value pad(Builder &b, Value input, int64_t axis, Size before, Size after, PadMode mode,
          Value filler);

/// With `blocksOutermost`, channels are ordered block row, block column, depth; else depth first.
Value depthToSpace(Builder &b, Value input, int64_t block, bool blocksOutermost);
Value spaceToDepth(Builder &b, Value input, int64_t block);

/// start, start + step, ... as a vector.
Value range(Builder &b, double start, double step, const Size &count, ElementType type);
/// 0, 1, ... along `axis` of `like`, shaped to broadcast against it.
Value positionsAlong(Builder &b, Value like, int64_t axis, ElementType type = ElementType::I64);

/// Replaces `axis` by the axes of `indices`, which are integers and may count from the end.
Value gather(Builder &b, Value input, Value indices, int64_t axis);
/// Turns one index tensor for each leading axis of `shape`, which broadcast together, into
/// positions in those axes flattened. An index that is out of range gives a position that is.
Value linearIndices(Builder &b, ValueRange indices, const Sizes &shape);
/// input[indices[0], indices[1], ...].
Value gatherPoints(Builder &b, Value input, ValueRange indices);
/// `input`, with `combiner(update, old)` at those points.
Value scatterPoints(Builder &b, Value input, ValueRange indices, Value updates, Function combiner);
/// One index tensor for each axis: `indices` for `axis`, and its own positions for the others.
SmallVector<Value> elementIndices(Builder &b, Value indices, int64_t axis);
/// `on` where an index equals the position along a new `axis` of size `depth`, and else `off`.
Value oneHot(Builder &b, Value indices, const Size &depth, int64_t axis, Value on, Value off);

/// The values and their int64 positions.
std::pair<Value, Value> topK(Builder &b, Value input, int64_t axis, const Size &count,
                             bool smallest);
Value scan(Builder &b, Function combiner, Value input, int64_t axis);

Value matmul(Builder &b, Value lhs, Value rhs);

} // namespace nncc::compose
