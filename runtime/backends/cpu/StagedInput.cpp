#include "runtime/backends/cpu/StagedInput.h"

#include "runtime/backends/Workers.h"
#include "runtime/core/Index.h"

#include <cstring>

namespace nncc::cpu {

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
  parallelFor(elementCount(rows), outBytes / 4, [&](int64_t row, int64_t end) {
    for (Index at = Index::unravel(row, rows); row < end; ++row, at.advance(rows)) {
      auto *out = static_cast<uint8_t *>(staged) + row * outBytes;
      int64_t source = 0;
      for (size_t axis = 0; axis < rows.size() && source >= 0; ++axis) {
        int64_t position = at[axis] - padsBefore[axis];
        source = position < 0 || position >= from[axis] ? -1 : source * from[axis] + position;
      }
      int64_t before = source < 0 ? outBytes : padsBefore.back() * pixelBytes;
      std::memset(out, padByte, before);
      if (source < 0)
        continue;
      const uint8_t *in = static_cast<const uint8_t *>(input) + source * inBytes;
      std::memcpy(out + before, in, inBytes);
      std::memset(out + before + inBytes, padByte, outBytes - before - inBytes);
    }
  });
}

} // namespace nncc::cpu
