#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/kernels/BoxNms.h"
#include "runtime/kernels/RoiAlign.h"

#include <bit>
#include <utility>

namespace nncc::cpu {

/// Averages all the channels of one bin.
static void alignBin(const RoiAlign &align, const float *images, const RoiAlign::Region &region,
                     int64_t row, int64_t column, float *out) {
  std::array<const float *, 16> pixels;
  std::array<float, pixels.size()> weights;
  size_t count = 0;
  bool hasStarted = false;
  auto flush = [&] {
    simd::blendRows(out, {pixels.data(), std::exchange(count, 0)}, weights.data(),
                    std::exchange(hasStarted, true), align.images.shape[1]);
  };
  align.forEachSample(region, row, column, [&](const RoiAlign::Sample &sample) {
    if (count == pixels.size())
      flush();
    for (size_t corner = 0; corner < sample.offsets.size(); ++corner, ++count) {
      pixels[count] = images + *region.image + sample.offsets[corner];
      weights[count] = sample.weights[corner] / (region.rows.samples * region.columns.samples);
    }
  });
  flush();
}

Selection selectRoiAlign(const Call &call) {
  if (call.has("largest") || !call.inputs[0].isChannelsLast() || !call.outputs[0].isChannelsLast())
    return nullptr;
  return implement("simd:roi_align", [align = RoiAlign(call)](const Buffers &buffers) {
    align.checkImageNumbers(buffers);
    int64_t channels = align.images.shape[1], columns = align.bins[1],
            bins = align.bins[0] * columns;
    parallelFor(align.boxes.shape[0], bins * channels, [&](int64_t box, int64_t end) {
      for (; box < end; ++box) {
        RoiAlign::Region region = align.region(buffers, box);
        for (int64_t bin = 0; bin < bins; ++bin)
          alignBin(align, buffers.input(), region, bin / columns, bin % columns,
                   buffers.output() + (box * bins + bin) * channels);
      }
    });
  });
}

Selection selectBoxNms(const Call &call) {
  BoxNms nms(call);
  auto body = [nms](const Buffers &buffers) {
    nms.run(buffers, [&](const BoxNms::Box &box, int64_t count, void *room) {
      // The kept boxes lie field by field, so that a vector holds one field of several.
      auto *kept = static_cast<float *>(room);
      auto fields = std::bit_cast<simd::BoxFields>(box);
      for (size_t field = 0; field < fields.size(); ++field)
        kept[field * nms.limit + count] = fields[field];
      return !simd::overlapsAny(fields, kept, nms.limit, nms.overlapThreshold, count);
    });
  };
  return implement("simd:box_nms", body, nms.scratchBytes());
}

} // namespace nncc::cpu
