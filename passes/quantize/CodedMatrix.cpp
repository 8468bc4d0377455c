#include "passes/quantize/CodedMatrix.h"

namespace nncc {

CodedMatrix::CodedMatrix(const Coding &coding) : coding(coding) {
  auto [array, memory] = Array::allocate(ElementType::U8, {coding.bytes()});
  bytes = array;
  data = static_cast<std::byte *>(std::memset(memory, 0, coding.bytes()));
}

void CodedMatrix::setBlock(int64_t row, int64_t block, ArrayRef<float> numbers, float scale,
                           float zero) {
  auto write = [](std::byte *to, auto value) { std::memcpy(to, &value, sizeof value); };
  if (Coding::hasScales(coding.kind))
    write(data + coding.scaleAt(row, block), scale);
  if (coding.hasZeros)
    write(data + coding.zeroAt(row, block), zero);
  std::byte *codes = data + coding.blockAt(row, block);
  for (auto [column, number] : llvm::enumerate(numbers)) {
    std::byte *code = codes + coding.codeAt(row, column);
    switch (coding.kind) {
    case Coding::F32:
      write(code, number);
      break;
    case Coding::F16:
      write(code, static_cast<_Float16>(number));
      break;
    case Coding::Bf16:
      write(code, toBfloat(number));
      break;
    case Coding::Int8:
      write(code, static_cast<int8_t>(number));
      break;
    case Coding::Int4:
      *code |= static_cast<std::byte>((static_cast<int>(number) & 0xF) << (column % 2 * 4));
      break;
    }
  }
}

/// Divides by `scale`, and rounds to the nearest integer of so many bits.
static void roundToIntegers(ArrayRef<float> weights, float scale, int bits,
                            llvm::MutableArrayRef<float> numbers) {
  // Adding this drops the fraction, in a way that the compiler can put in vectors.
  constexpr float rounder = 0x1.8p23f;
  const float end = 1 << (bits - 1), inverse = std::isnormal(scale) ? 1 / scale : 0;
  for (size_t i = 0; i < weights.size(); ++i)
    numbers[i] = std::min(std::max(weights[i] * inverse, -end), end - 1) + rounder - rounder;
}

/// The scale that leaves the least squared error, of a few that put the extreme weight near the
/// lowest integer. With 4 bits, clipping it a little often pays.
static float scaleFor(ArrayRef<float> weights, int bits, llvm::MutableArrayRef<float> numbers) {
  const float extreme = std::ranges::max(weights, {}, [](float x) { return std::abs(x); });
  if (bits == 8)
    return std::abs(extreme) / 127;
  float best = 0;
  double mostExplained = 0;
  for (float end : {-9.0f, -8.6f, -8.3f, -8.0f, -7.7f, -7.4f, -7.0f}) {
    roundToIntegers(weights, extreme / end, bits, numbers);
    double products = 0, squares = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      products += static_cast<double>(numbers[i]) * weights[i];
      squares += numbers[i] * numbers[i];
    }
    if (products * products > mostExplained * squares)
      std::tie(mostExplained, best) = std::pair(products * products / squares, products / squares);
  }
  return best;
}

CodedMatrix CodedMatrix::nearest(const Array &floats, Coding::Kind kind) {
  const int64_t rows = floats.shape[0], columns = floats.shape[1];
  const int64_t blockColumns =
      std::min<int64_t>(kind == Coding::Int4 ? 32 : 64, columns + columns % 2);
  CodedMatrix matrix({kind, rows, columns, blockColumns});
  const ArrayRef all(static_cast<const float *>(floats.data), floats.elements());
  auto isTooLarge = [&](float weight) {
    return Coding::hasScales(kind)
               ? !std::isfinite(weight)
               : kind == Coding::F16 && std::isfinite(weight) && std::abs(weight) >= 65520;
  };
  if (const float *weight = llvm::find_if(all, isTooLarge); weight != all.end())
    fail("{} cannot hold its weight {}; use --weights bf16", nameOf(kind), *weight);

  SmallVector<float> numbers;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t block = 0; block < matrix.coding.blocks(); ++block) {
      const ArrayRef weights = all.slice(row * columns, columns)
                                   .drop_front(block * blockColumns)
                                   .take_front(blockColumns);
      if (!Coding::hasScales(kind)) {
        matrix.setBlock(row, block, weights);
        continue;
      }
      numbers.resize(weights.size());
      const float scale = scaleFor(weights, Coding::bitsOf(kind), numbers);
      roundToIntegers(weights, scale, Coding::bitsOf(kind), numbers);
      matrix.setBlock(row, block, numbers, scale);
    }
  return matrix;
}

Value CodedMatrix::decoded(nn::Builder &b) const {
  return b.kernel<nn::CodedGatherOp>({b.constant(bytes), b.iota(coding.rows)},
                                     b.attribute("coding", coding.attribute()));
}

nn::CodedGatherOp CodedMatrix::decoderOf(Value matrix) {
  auto gather = matrix.getDefiningOp<nn::CodedGatherOp>();
  auto iota = gather ? gather.getIndices().getDefiningOp<nn::IotaOp>() : nullptr;
  const bool takesAll = iota && toSizes(iota.getFirstAttr())[0] == 0 &&
                        sizesOf(matrix)[0] == Coding::of(gather.getCoding()).rows;
  return takesAll ? gather : nullptr;
}

} // namespace nncc
