#pragma once

#include "runtime/backends/Workers.h"
#include "runtime/core/Index.h"

namespace nncc::cpu {

/// Shares among the workers the rows that `count` operands have along one axis. Their sizes may
/// differ only along that axis.
template <size_t count>
class Rows {
public:
  /// Rows that are evenly spaced in every operand.
  struct Run {
    std::array<int64_t, count> offsets, strides;
    int64_t rows;
  };

  Rows(std::array<Layout, count> operands, size_t axis)
      : length(operands[0].shape[axis]), starts(std::move(operands)) {
    for (Layout &start : starts)
      start.shape[axis] = 1;
    coalesce(starts, 1);
  }

  template <typename Visitor>
  void forEachRun(const Visitor &visitor) const {
    const Shape &shape = starts[0].shape;
    parallelFor(elementCount(shape), length, [&](int64_t row, int64_t end) {
      for (Run run; row < end; row += run.rows) {
        Index at = Index::unravel(row, shape);
        run.rows = std::min(end - row, shape.back() - at[shape.size() - 1]);
        for (size_t i = 0; i < count; ++i) {
          run.offsets[i] = starts[i].offsetOf(at);
          run.strides[i] = starts[i].strides.back();
        }
        visitor(run);
      }
    });
  }

  /// Of the first operand's rows.
  const int64_t length;

private:
  std::array<Layout, count> starts;
};

} // namespace nncc::cpu
