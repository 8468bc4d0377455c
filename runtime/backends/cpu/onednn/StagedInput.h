#pragma once

#include "runtime/backends/cpu/onednn/ConvolutionProblem.h"

namespace nncc::cpu::onednn {

/// Copies a layer's channels-last input with its padding written out.
class StagedInput {
public:
  StagedInput(const Call &call, const LinearLayer &layer, const ConvolutionProblem &problem);

  void write(const void *input, void *staged) const;

private:
  /// The batch, and then the spatial axes.
  Shape from, to, padsBefore;
  int64_t pixelBytes;
  uint8_t padByte;
};

} // namespace nncc::cpu::onednn
