#pragma once

#include "dialects/nn/Dialect.h"

namespace nncc::nn {

/// On a map that stores floats as integers: they are whole and in range, so nothing is lost.
inline constexpr llvm::StringLiteral exactAttribute = "nn.exact";

/// The integer q stands for (q - zero) * scale.
struct Grid {
  float scale;
  int64_t zero;

  /// Whether a quantized type with that storage can have it.
  bool suits(ElementType storage) const;
};

/// One grid, or one for each position along an axis.
struct Grids {
  std::vector<Grid> each;
  std::optional<int64_t> axis = {};
};

/// `op` may be null, or any op.
IntegerRole integerRoleOf(Operation *op);

bool isQuantized(Value tensor);
Grids gridsOf(Value quantized);
/// Of a tensor that has only one.
Grid gridOf(Value quantized);
/// The lowest and the highest real value that it can hold.
std::pair<float, float> limitsOf(Value quantized);

/// The type of `like`, with its elements quantized.
mlir::RankedTensorType quantizedLike(Value like, ElementType storage, const Grids &grids);
/// The type of `like`, with the elements of `other`.
mlir::RankedTensorType withElementsOf(Value like, Value other);

/// The op that `value` is the result of, or is a view of the result of.
DequantizeOp findDequantize(Value value);

} // namespace nncc::nn
