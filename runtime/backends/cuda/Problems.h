#pragma once

#include "runtime/backends/cuda/work/Windows.h"

#include <variant>

/// What nncc asks of cuDNN and cuBLASLt.
namespace nncc::cuda {

/// The bytes of the widest load or store. Nothing gains from more alignment than this.
inline constexpr int widestAccess = 16;
inline constexpr int64_t workspaceAlignment = 256;

/// What a library does with its sums before it stores them, in this order.
struct Fusion {
  /// A tensor that is arranged like the result, and may be the result.
  bool addsResidual = false;
  /// One value for each filter or column, of the result's type.
  bool addsBias = false;
  /// Only after a bias.
  bool rectifies = false;

  bool operator==(const Fusion &) const = default;
};

/// One of cuDNN's three convolutions, on dense tensors of one type. The names are the forward
/// one's, whichever tensor is being computed.
struct ConvolutionProblem {
  enum Result : uint8_t { Output, Input, Weight };

  Result result;
  /// Its padding is the same on both sides.
  Geometry window;
  int64_t batch, channels, filters, groups;
  ElementType type;
  /// Of the images, and of the weight too.
  bool isChannelsLast;
  /// Only an `Output` may have a bias. Without one, a residual must be the result.
  Fusion fusion = {};

  bool operator==(const ConvolutionProblem &) const = default;
};

/// Row-major products: result = left * right, for each of `batch`.
struct MatmulProblem {
  struct Matrix {
    int64_t leadingStep, batchStep = 0;
    bool isTransposed = false;

    bool operator==(const Matrix &) const = default;
  };

  int64_t batch, rows, columns, depth;
  Matrix left, right, result;
  /// int8 factors give int32. The right one is then transposed, and the left is not.
  ElementType factorType, resultType;
  Fusion fusion = {};

  bool operator==(const MatmulProblem &) const = default;
};

/// A problem, and the terms on which it will run.
struct Request {
  std::variant<ConvolutionProblem, MatmulProblem> problem;
  /// In bytes, of every operand's address.
  int alignment;
  int64_t workspaceBytes;
  bool allowsTf32;

  bool operator==(const Request &) const = default;
};

template <typename T>
struct LibraryOperands {
  /// A convolution's factors are its input, weight and output without the one that it computes.
  T left, right, result;
  T residual = {}, bias = {};
};

/// Device addresses.
struct Arguments : LibraryOperands<void *> {
  void *workspace = nullptr;
};

/// One of a library's ways to run a problem.
struct Engine {
  /// The library's own number for it.
  int64_t number;
  /// How many of the right precision the library expects to be faster.
  int64_t rank;
  int64_t workspaceBytes;
  /// Of the one with rank 0, which the planned workspace is meant to hold.
  int64_t firstChoiceWorkspaceBytes;
};

} // namespace nncc::cuda
