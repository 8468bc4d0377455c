#pragma once

#include "runtime/backends/cuda/Device.h"

#include <cublasLt.h>

namespace nncc::cuda {

void check(cublasStatus_t status);

/// A request in cuBLASLt's terms, which needs no GPU. That library is column-major, so it computes
/// the transposed product: its A is our right operand, and its B our left. These descriptors are
/// plain values.
struct MatmulDescriptors {
  /// Throws if cuBLASLt cannot describe it.
  explicit MatmulDescriptors(const Request &request);

  bool isInteger, addsResidual;
  // The library only reads them, but takes them as mutable.
  mutable cublasLtMatmulDescOpaque_t operation;
  mutable cublasLtMatrixLayoutOpaque_t a, b, result;
  mutable cublasLtMatmulPreferenceOpaque_t limits;
};

} // namespace nncc::cuda
