#include "dialects/nn/Constants.h"
#include "dialects/nn/Dialect.h"

namespace nncc::nn {

std::optional<bool> suitsParameter(unsigned operand, const Layout &layout) {
  switch (operand) {
  case LinearLayer::Weight:
    // Floats are packed on each run if they cannot be packed ahead.
    return layout.type == ElementType::F32 || layout.isRowMajor();
  case LinearLayer::Bias:
    return layout.isRowMajor();
  default:
    return std::nullopt;
  }
}

bool makesLongRuns(const Layout &layout, size_t axis) {
  // Across an image the channels make the longest runs, once they fill the widest vector.
  constexpr int64_t widestVector = 16;
  bool crossesImage = layout.rank() > 3 && axis > 1;
  return crossesImage && layout.shape[1] >= widestVector ? layout.isChannelsLast()
                                                         : layout.isDense();
}

bool convolvesImage(Operation *layer, const Layout &layout) {
  if (layout.isChannelsLast() || !layout.isRowMajor())
    return layout.isChannelsLast();
  const LinearLayer described(getCall(layer));
  // With few channels, the kernel gathers them as it pads the image.
  constexpr int64_t fewChannels = 4;
  bool gathersChannels = described.kind == LinearLayer::Convolution && layout.rank() == 4 &&
                         layout.shape[1] <= fewChannels && described.groups == 1 &&
                         dependsOnlyOnConstants(layer->getOperand(LinearLayer::Weight));
  return gathersChannels || described.suitsPlanes();
}

bool writesImage(Operation *layer, const Layout &layout, const Layout &input) {
  const LinearLayer described(getCall(layer));
  if (input.isRowMajor() && described.suitsPlanes())
    return layout.isRowMajor();
  // Floats from bytes are too large to transpose afterwards, so the kernel does it as it goes.
  bool transposesFloats = described.kind == LinearLayer::Convolution && layout.rank() == 4 &&
                          layout.type != input.type && !described.hasResidual;
  return layout.isChannelsLast() || (layout.isRowMajor() && transposesFloats);
}

} // namespace nncc::nn
