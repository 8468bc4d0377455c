#pragma once

#include "runtime/backends/cuda/Device.h"

#include <cublasLt.h>
#include <cudnn.h>

/// Problems in the libraries' own terms. Making these needs no GPU.
namespace nncc::cuda {

void check(cudnnStatus_t status);
void check(cublasStatus_t status);

template <typename Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(destroy), destroy>>;

struct ConvolutionDescriptors {
  /// Throws unless cuDNN takes them, and agrees on the output's shape.
  ConvolutionDescriptors(const ConvolutionProblem &problem, bool allowsTf32);

  ConvolutionProblem::Result result;
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> input, output, bias;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> weight;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> window;
  Owned<cudnnActivationDescriptor_t, cudnnDestroyActivationDescriptor> rectifier;
};

/// cuBLASLt is column-major, so it computes the transposed product: its A is our right operand, and
/// its B our left. These descriptors are plain values.
struct MatmulDescriptors {
  MatmulDescriptors(const MatmulProblem &problem, bool allowsTf32);

  /// The limits for an algorithm that serves any `Arguments`.
  static cublasLtMatmulPreferenceOpaque_t limitsFor(const MatmulProblem &problem,
                                                    int64_t workspaceBytes);

  bool isInteger;
  // The library only reads them, but takes them as mutable.
  mutable cublasLtMatmulDescOpaque_t operation;
  mutable cublasLtMatrixLayoutOpaque_t a, b, result;
};

} // namespace nncc::cuda
