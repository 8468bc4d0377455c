#pragma once

#include "runtime/backends/cuda/Cuda.h"
#include "runtime/kernels/Linear.h"

namespace nncc::cuda {

/// A convolution, a transposed convolution or a dense layer, in the device's terms.
struct Layer {
  /// Plans any copies of operands that lie awkwardly.
  Layer(Recipe &recipe, const Call &call);

  /// That of the forward convolution, which a transposed one runs backwards.
  Geometry window() const;
  Epilogue epilogue() const;
  /// With `Epilogue`'s strides.
  Tensor biasTensor() const;
  /// The order of `weight` that a convolution with its channels first or last reads.
  Shape weightOrder() const;

  /// What remains to be done with the sums, as a program whose first input they are.
  struct Finish {
    Program program;
    std::vector<Operand> otherInputs;
  };
  Finish finish(bool addsResidual) const;

  Recipe &recipe;
  const Call &call;
  const LinearLayer described;
  /// `channels` are those of one group.
  const int64_t filters, channels, taps;
  const bool isTransposed, isDepthwise, multipliesBytes;
  /// With five axes. A dense layer's rows are a batch of single pixels.
  Operand input, output, residual;
  /// Group x filter x channel x tap.
  Operand weight;
  bool isChannelsLast = true;

private:
  Operand asImages(const Operand &operand, bool isRead);
  void findWeight();
};

/// Whether a layer's weight is a constant that the compiler may rearrange.
bool hasPackableWeight(const Call &call);

// These return false, and leave the result unwritten, if the library has no engine.
bool useFloatLibrary(const Layer &layer);
bool useByteProducts(const Layer &layer);

} // namespace nncc::cuda
