#pragma once

#include "runtime/backends/cuda/work/AlongAxis.h"

namespace nncc::cuda {

/// A thread for each result.
struct IotaWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    tensors[0].at<int64_t>(thread) = first + thread;
  }

  std::array<Tensor, 1> tensors;
  int64_t first;
};

/// One thread.
struct NonZeroWork {
  NNCC_PORTABLE void operator()(int64_t) const {
    const auto &[positions, total, mask] = tensors;
    int64_t count = 0;
    for (int64_t position = 0; position < length; ++position)
      if (mask.at<uint8_t>(position * mask.strides[0]) != 0)
        positions.at<int64_t>(count++) = position;
    total.at<int64_t>(0) = count;
    for (; count < length; ++count)
      positions.at<int64_t>(count) = 0;
  }

  std::array<Tensor, 3> tensors;
  int64_t length;
};

/// A thread for each result. See `nncc::RoiAlign`.
struct RoiAlignWork {
  /// A box's samples along one axis.
  struct Span {
    float start, binSize;
    int64_t samples, size, stride;
  };
  /// The two pixels around a sample, and the second's share.
  struct Between {
    int64_t low, high;
    float beyond;
    bool isInside;
  };

  NNCC_PORTABLE Span spanOf(int64_t box, int coordinate, int axis) const {
    const Tensor &boxes = tensors[2];
    const int64_t first = box * boxes.strides[0] + coordinate * boxes.strides[1];
    const float shift = isAligned ? 0.5f : 0, start = boxes.real(first) * scale - shift,
                size = boxes.real(first + 2 * boxes.strides[1]) * scale - shift - start,
                binSize = (isAligned ? size : std::max(size, 1.0f)) / grid.sizes[axis];
    const auto adaptive = convert<int64_t>(std::ceil(binSize));
    return {start, binSize,
            samples > 0 ? samples : std::min(std::max(adaptive, int64_t{0}), mostSamples),
            imageSizes[axis - 2], tensors[1].strides[axis]};
  }

  NNCC_PORTABLE static Between locate(const Span &span, int64_t bin, int64_t sample) {
    const float position =
        span.start + bin * span.binSize + (sample + 0.5f) * span.binSize / span.samples;
    const bool isInside = position >= -1 && position <= span.size;
    const int64_t low =
        isInside ? std::min(static_cast<int64_t>(std::max(position, 0.0f)), span.size - 1) : 0;
    return {low * span.stride, std::min(low + 1, span.size - 1) * span.stride,
            low == span.size - 1 ? 0 : std::max(position - low, 0.0f), isInside};
  }

  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, images, boxes, numbers] = tensors;
    const Position at = grid.at(thread);
    const bool hasImage = numbers.get<int64_t>(at[0] * numbers.step) >= 0;
    const int64_t image = hasImage ? check.resolve(numbers, at[0]) : -1,
                  plane = image * images.strides[0] + at[1] * images.strides[1];
    const Span rows = spanOf(at[0], 1, 2), columns = spanOf(at[0], 0, 3);
    float sum = 0, largest = -INFINITY;
    int64_t count = 0;
    for (int64_t row = 0; image >= 0 && row < rows.samples; ++row)
      for (int64_t column = 0; column < columns.samples; ++column) {
        const Between y = locate(rows, at[2], row), x = locate(columns, at[3], column);
        if (!y.isInside || !x.isInside)
          continue;
        ++count;
        for (int corner = 0; corner < 4; ++corner) {
          const float share =
              (corner & 2 ? y.beyond : 1 - y.beyond) * (corner & 1 ? x.beyond : 1 - x.beyond) *
              images.real(plane + (corner & 2 ? y.high : y.low) + (corner & 1 ? x.high : x.low));
          sum += share;
          largest = std::max(largest, share);
        }
      }
    const int64_t all = rows.samples * columns.samples;
    if (count < all)
      largest = std::max(largest, 0.0f);
    output.setReal(output.offsetOf(at), count == 0 ? 0 : takesLargest ? largest : sum / all);
  }

  std::array<Tensor, 4> tensors;
  Grid grid;
  IndexCheck check;
  std::array<int64_t, 2> imageSizes;
  int64_t samples, mostSamples;
  float scale;
  bool isAligned, takesLargest;
};

/// See `nncc::BoxNms`. First a thread for each row writes it at its rank, and then a thread for
/// each item of the batch goes through those.
struct BoxNmsWork {
  struct Box {
    float left, top, right, bottom, area, kind;
  };

  NNCC_PORTABLE float at(int64_t item, int64_t row, int64_t column) const {
    const Tensor &input = tensors[1];
    return input.real(item * input.strides[0] + row * input.strides[1] + column * input.strides[2]);
  }

  NNCC_PORTABLE bool isCandidate(int64_t item, int64_t row) const {
    return at(item, row, scoreColumn) > scoreThreshold &&
           (classColumn < 0 || at(item, row, classColumn) != backgroundClass);
  }

  NNCC_PORTABLE Box boxOf(int64_t item, int64_t row) const {
    const float a = at(item, row, boxColumn), b = at(item, row, boxColumn + 1),
                c = at(item, row, boxColumn + 2), d = at(item, row, boxColumn + 3),
                width = isCentred ? c : c - a, height = isCentred ? d : d - b,
                area = width < 0 || height < 0 ? 0 : width * height,
                kind =
                    isAcrossClasses || classColumn < 0 ? 0 : std::trunc(at(item, row, classColumn));
    return isCentred ? Box{a - c / 2, b - d / 2, a + c / 2, b + d / 2, area, kind}
                     : Box{a, b, c, d, area, kind};
  }

  NNCC_PORTABLE bool suppresses(const Box &a, const Box &b) const {
    const float shared = std::max(0.0f, std::min(a.right, b.right) - std::max(a.left, b.left)) *
                         std::max(0.0f, std::min(a.bottom, b.bottom) - std::max(a.top, b.top));
    return a.kind == b.kind && shared / (a.area + b.area - shared) > overlapThreshold;
  }

  NNCC_PORTABLE void rank(int64_t item, int64_t row) const {
    if (!isCandidate(item, row))
      return;
    const float own = at(item, row, scoreColumn);
    int64_t before = 0;
    for (int64_t other = 0; other < rows; ++other)
      if (const float score = at(item, other, scoreColumn); isCandidate(item, other))
        before += score == own ? other < row : score > own;
    tensors[2].at<int32_t>(item * rows + before) = row;
  }

  NNCC_PORTABLE void suppress(int64_t item) const {
    const Tensor &output = tensors[0];
    int32_t *order = &tensors[2].at<int32_t>(item * rows);
    int64_t candidates = 0, kept = 0;
    for (int64_t row = 0; row < rows; ++row)
      candidates += isCandidate(item, row);
    for (int64_t next = 0; next < std::min(candidates, limit); ++next) {
      const Box box = boxOf(item, order[next]);
      int64_t other = 0;
      while (other < kept && !suppresses(boxOf(item, order[other]), box))
        ++other;
      if (other == kept)
        order[kept++] = order[next];
    }
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        output.setReal(item * output.strides[0] + row * output.strides[1] +
                           column * output.strides[2],
                       row < kept ? at(item, order[row], column) : -1);
  }

  NNCC_PORTABLE void operator()(int64_t thread) const {
    isRanking ? rank(thread / rows, thread % rows) : suppress(thread);
  }

  std::array<Tensor, 3> tensors;
  int64_t rows, columns, limit, boxColumn, scoreColumn, classColumn, backgroundClass;
  float overlapThreshold, scoreThreshold;
  bool isCentred, isAcrossClasses, isRanking;
};

} // namespace nncc::cuda
