#include "runtime/backends/cpu/onednn/StagedInput.h"

#include "runtime/core/Index.h"

#include <cstring>

namespace nncc::cpu::onednn {

StagedInput::StagedInput(const Call &call, const LinearLayer &layer,
                         const ConvolutionProblem &problem)
    : to(problem.source.shape), padByte(layer.padValue) {
  pixelBytes = to[1] * sizeOf(problem.source.type);
  to.erase(to.begin() + 1);
  from = to;
  padsBefore.resize(to.size());
  for (size_t axis = 0; axis < layer.window.rank(); ++axis) {
    from[axis + 1] = call.inputs[LinearLayer::Data].shape[axis + 2];
    padsBefore[axis + 1] = layer.window.padsBefore[axis];
  }
}

void StagedInput::write(const void *input, void *staged) const {
  Dims rows = Dims(to).first(to.size() - 1);
  int64_t inBytes = from.back() * pixelBytes, outBytes = to.back() * pixelBytes;
  auto *out = static_cast<uint8_t *>(staged);
  forEachIndex(rows, [&](Dims at) {
    std::memset(out, padByte, outBytes);
    int64_t source = 0;
    bool isPadding = false;
    for (size_t axis = 0; axis < rows.size(); ++axis) {
      int64_t position = at[axis] - padsBefore[axis];
      isPadding |= position < 0 || position >= from[axis];
      source = source * from[axis] + position;
    }
    if (!isPadding)
      std::memcpy(out + padsBefore.back() * pixelBytes,
                  static_cast<const uint8_t *>(input) + source * inBytes, inBytes);
    out += outBytes;
  });
}

} // namespace nncc::cpu::onednn
