#pragma once

#include "runtime/backends/cpu/onednn/Primitive.h"
#include "runtime/kernels/Linear.h"

namespace nncc::cpu::onednn {

/// A layer with a weight as a oneDNN convolution, complete but for the arrangement of the weight.
class ConvolutionProblem {
public:
  ConvolutionProblem(const Call &call, const LinearLayer &layer, bool padsInput);

  /// oneDNN's implementations, the fastest first, each with the arrangement that it likes.
  dnnl::primitive_desc candidates() const;
  /// Its implementations for a weight arranged as `packing`, under each name that has.
  std::vector<dnnl::primitive_desc> candidates(const Packing &packing) const;

  /// Whether the input is copied with its padding written out, so that oneDNN sees none.
  const bool padsInput;
  /// The input as oneDNN reads it, and the result. Both are images.
  Layout source, destination;

private:
  dnnl::primitive_desc candidatesFor(const dnnl::memory::desc &weight) const;

  bool isTransposed;
  Window window;
  Shape weightShape;
  ElementType weightType;
  dnnl::primitive_attr attributes = callerScratchAttributes();
};

} // namespace nncc::cpu::onednn
