#pragma once

#include "runtime/core/Call.h"

#include <array>

namespace nncc {

/// The geometry of `roi_align`, whose inputs are images, boxes (x1, y1, x2, y2) and each box's
/// image.
class RoiAlign {
public:
  /// Along each axis of a bin. It bounds the time that one absurd box can take.
  static constexpr int64_t maxSamples = 1024;

  /// The four pixels around a point, as offsets in an image, and their shares of it.
  struct Sample {
    std::array<int64_t, 4> offsets;
    std::array<float, 4> weights;
  };

  /// The grid of points that one box samples along one axis.
  struct Span {
    float start, binSize;
    int64_t samples;
    float at(int64_t bin, int64_t sample) const {
      return start + bin * binSize + (sample + 0.5f) * binSize / samples;
    }
  };
  struct Region {
    Span rows, columns;
    /// Its offset. Nothing for a box with a negative image number, which gives zeros.
    std::optional<int64_t> image;
  };

  explicit RoiAlign(const Call &call) : RoiAlign(call, call.inputs[0]) {}
  /// For the gradient, whose result is like the images.
  RoiAlign(const Call &call, Layout imageLayout);

  Shape binsShape() const { return {boxes.shape[0], images.shape[1], bins[0], bins[1]}; }

  /// Throws if a box names an image beyond the batch.
  void checkImageNumbers(const Buffers &buffers) const;
  Region region(const Buffers &buffers, int64_t box) const;

  /// Visits the samples of one bin that lie on the image. The others count as zeros.
  template <typename Visitor>
  void forEachSample(const Region &region, int64_t row, int64_t column, Visitor &&visitor) const {
    for (int64_t y = 0; region.image && y < region.rows.samples; ++y)
      for (int64_t x = 0; x < region.columns.samples; ++x)
        if (std::optional<Sample> sample =
                sampleAt(region.rows.at(row, y), region.columns.at(column, x)))
          visitor(*sample);
  }

  const Layout images, boxes, imageNumbers;
  const Shape bins;

private:
  std::optional<Sample> sampleAt(float y, float x) const;

  float scale;
  int64_t samples;
  bool isAligned;
};

} // namespace nncc
