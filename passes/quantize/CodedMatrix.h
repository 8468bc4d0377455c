#pragma once

#include "dialects/nn/Builder.h"
#include "runtime/kernels/Coding.h"

namespace nncc {

/// A matrix of weights as it is being written in a coding.
class CodedMatrix {
public:
  explicit CodedMatrix(const Coding &coding);
  /// The nearest one to a matrix of floats. Throws if the kind cannot hold some weight.
  static CodedMatrix nearest(const Array &floats, Coding::Kind kind);

  /// `numbers` has those of the block's columns that the matrix has.
  void setBlock(int64_t row, int64_t block, ArrayRef<float> numbers, float scale = 1,
                float zero = 0);

  /// The whole matrix as floats. `nn-narrow-weights` lets layers read the bytes instead.
  Value decoded(nn::Builder &b) const;
  /// The op that does so, if `matrix` comes from there.
  static nn::CodedGatherOp decoderOf(Value matrix);

  Coding coding;
  Array bytes;

private:
  std::byte *data;
};

} // namespace nncc
