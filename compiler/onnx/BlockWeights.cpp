// Weights that are quantized in blocks, mostly to four bits.

#include "compiler/onnx/BlockWeights.h"

#include "compiler/import/Tensors.h"
#include "passes/quantize/CodedMatrix.h"

namespace nncc::onnx {

using enum ElementType;

static Value codeRows(Builder &b, const Array &integers, const Array &scales, const Array &zeros,
                      int64_t block) {
  auto integerAt = [&](int64_t i) { return load<int>(integers.type, integers.data, i); };
  int lowest = 0, highest = 0;
  for (int64_t i = 0, count = integers.elements(); i < count; ++i)
    std::tie(lowest, highest) =
        std::pair(std::min(lowest, integerAt(i)), std::max(highest, integerAt(i)));
  // A coding's integers are signed.
  const bool isSigned = integers.type == I8;
  const bool isInt4 = isSigned ? lowest >= -8 && highest < 8 : highest < 16;
  const int middle = isSigned ? 0 : isInt4 ? 8 : 128;

  const std::vector<float> scaleOf = scales.values<float>(), zeroOf = zeros.values<float>();
  const int64_t columns = integers.shape[1];
  CodedMatrix matrix({isInt4 ? Coding::Int4 : Coding::Int8, integers.shape[0], columns,
                      std::min(block, columns + columns % 2),
                      llvm::any_of(zeroOf, [&](float zero) { return zero != middle; })});
  SmallVector<float> numbers;
  for (int64_t row = 0, grid = 0; row < matrix.coding.rows; ++row)
    for (int64_t number = 0; number < matrix.coding.blocks(); ++number, ++grid) {
      numbers.clear();
      for (int64_t i = number * block; i < std::min((number + 1) * block, columns); ++i)
        numbers.push_back(integerAt(row * columns + i) - middle);
      matrix.setBlock(row, number, numbers, scaleOf[grid], zeroOf[grid] - middle);
    }
  return matrix.decoded(b);
}

Value dequantizeMatrix(Builder &b, Value integers, Value scales, Value zeros, int64_t axis,
                       int64_t block) {
  zeros = zeros ? zeros : b.scalar(0);
  if (rankOf(integers) != 2 || (typeOf(integers) != I8 && typeOf(integers) != U8) || block <= 0 ||
      block % 2 != 0 || plannedElementsOf(integers) == 0 ||
      !llvm::all_of(std::array{integers, scales, zeros}, nn::dependsOnlyOnConstants))
    return nullptr;
  axis = nn::resolveAxis(axis, 2);
  Shape grids = shapeOf(integers);
  grids[axis] = (grids[axis] - 1) / block + 1;
  require(shapeOf(scales) == grids, "expected {} scales, got {}", formatShape(grids),
          formatShape(shapeOf(scales)));
  auto byRows = [&](Value matrix) { return compose::swapAxes(b, matrix, axis, 1); };
  return byRows(codeRows(b, nn::evaluate(byRows(integers)), nn::evaluate(byRows(scales)),
                         nn::evaluate(byRows(b.broadcast(zeros, grids))), block));
}

/// The first `columns` of the small integers that share each row's bytes, from their low bits on.
static Value unpack(Builder &b, const Array &bytes, int64_t rows, int64_t columns, int64_t bits) {
  const int64_t eachByte = 8 / bits, rowBytes = bytes.elements() / rows;
  require(bytes.type == U8 && bytes.elements() % rows == 0 && rowBytes * eachByte >= columns,
          "{} {} cannot hold {} rows of {} integers", formatShape(bytes.shape), nameOf(bytes.type),
          rows, columns);
  auto [array, data] = Array::allocate(U8, {rows, columns});
  const auto *from = static_cast<const uint8_t *>(bytes.data);
  auto *to = static_cast<uint8_t *>(data);
  for (int64_t row = 0; row < rows; ++row, from += rowBytes)
    for (int64_t bit = 0; bit < columns * bits; bit += bits)
      *to++ = from[bit / 8] >> bit % 8 & ((1 << bits) - 1);
  return b.constant(array);
}

static int64_t readBits(Node &node) {
  const int64_t bits = node.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, got {}", bits);
  return bits;
}

/// Input `index` as a matrix of floats, by the scales and the zero points in inputs 2 and 3.
static Value unpackMatrix(Node &node, Builder &b, size_t index, int64_t rows, int64_t columns,
                          int64_t block) {
  require(rows > 0 && columns > 0 && block > 0 && block % 2 == 0,
          "a {}x{} weight cannot have blocks of {}", rows, columns, block);
  const int64_t bits = readBits(node), blocks = (columns - 1) / block + 1;
  Value zeros = node.optionalInput(3);
  if (!zeros)
    zeros = b.scalar(1 << (bits - 1));
  else if (typeOf(zeros) == U8)
    zeros = unpack(b, node.constantInput(3), rows, blocks, bits);
  else
    zeros = b.reshape(b.constant(node.constantInput(3)), {rows, blocks});
  return dequantizeMatrix(b, unpack(b, node.constantInput(index), rows, columns, bits),
                          b.reshape(b.constant(node.constantInput(2)), {rows, blocks}), zeros, 1,
                          block);
}

static Value matmulNBits(Node &node, Builder &b) {
  // It only allows less accuracy.
  node.ignore({"accuracy_level"});
  require(!node.flag("weight_prepacked") && !node.optionalInput(4),
          "weight_prepacked and g_idx are not supported");
  Value weight =
      unpackMatrix(node, b, 1, node.integer("N"), node.integer("K"), node.integer("block_size"));
  return b.dense(node.input(), weight, node.optionalInput(5));
}

static Value gatherBlockQuantized(Node &node, Builder &b) {
  const Value table = node.input();
  const int64_t block = node.integer("block_size", 128), axis = node.integer("quantize_axis", 1);
  require(rankOf(table) == 2, "the table must be a matrix");
  Value floats;
  if (node.arguments[0].declaredType) {
    node.ignore({"bits"});
    floats = dequantizeMatrix(b, table, node.input(2), node.optionalInput(3), axis, block);
  } else if (nn::resolveAxis(axis, 2) == 1) {
    floats = unpackMatrix(node, b, 0, nn::sizeAlong(table, 0),
                          nn::sizeAlong(table, 1) * 8 / readBits(node), block);
  }
  require(static_cast<bool>(floats), "the table must be constant integers, in blocks of even size");
  return compose::gather(b, floats, node.input(1), node.integer("gather_axis", 0));
}

void addBlockWeightOperators(OperatorTable &table) {
  table.add("com.microsoft.MatMulNBits", matmulNBits,
            "Without g_idx. The input is not rounded, whatever the accuracy_level.");
  table.add("com.microsoft.GatherBlockQuantized", gatherBlockQuantized,
            "A matrix of integers. An index out of range fails the run.");
}

} // namespace nncc::onnx
