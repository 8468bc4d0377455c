#pragma once

#include "runtime/backends/cpu/OneDnn.h"
#include "runtime/kernels/Linear.h"

namespace nncc::cpu {

/// How a layer is bent to suit oneDNN. Each of these costs some time or scratch.
struct Adaptation {
  /// The input is copied with its padding written out, so that oneDNN sees none.
  bool padsInput = false;
  /// Each input byte is followed by a zero, and so is each weight. Without VNNI, products are added
  /// in pairs in 16 bits, and with a zero in every pair they cannot saturate.
  bool spreadsChannels = false;
  /// If not 0, the primitive computes only this many rows of one image.
  int64_t bandRows = 0;

  bool stagesInput() const { return padsInput || spreadsChannels; }
};

/// A layer with a weight as a oneDNN convolution, complete but for the arrangement of the weight.
class ConvolutionProblem {
public:
  ConvolutionProblem(const Call &call, const LinearLayer &layer, Adaptation adaptation);

  /// oneDNN's implementations, the fastest first, each with the arrangement that it likes.
  dnnl::primitive_desc candidates() const;
  /// Its implementations for a weight arranged as `packing`, under each name that has.
  std::vector<dnnl::primitive_desc> candidates(Packing packing) const;
  /// The arrangement of the layer's own weight that `chosen` reads.
  std::optional<Packing> packingFor(const dnnl::primitive_desc &chosen) const;

  const Adaptation adaptation;
  /// The whole input as oneDNN reads it, and what one run of the primitive writes. Both are images.
  Layout source, destination;

private:
  dnnl::primitive_desc candidatesFor(const dnnl::memory::desc &weight) const;

  bool isTransposed;
  Window window;
  Shape weightShape;
  ElementType weightType;
  int64_t depthAxis = 1;
  dnnl::primitive_attr attributes = callerScratchAttributes();
};

} // namespace nncc::cpu
