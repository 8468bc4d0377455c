#include "runtime/backends/cpu/Dispatch.h"
#include "runtime/backends/cpu/conv/Product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/FloatProduct.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/VectorLoops-inl.h"
#include "runtime/backends/cpu/conv/Product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

struct FloatTerms : PlainTerms {
  using Word = float;
  static HWY_INLINE Floats multiplyAdd(Floats inputs, Floats weights, Floats sums) {
    return hn::MulAdd(inputs, weights, sums);
  }
};

constexpr size_t dottedRows = 4;

/// The sums of a few rows with one filter. The last row stands in for any that are missing.
HWY_INLINE std::array<float, dottedRows> dot(const Product &product,
                                             std::span<const Product::Row> rows) {
  Floats sums[dottedRows];
  clear(sums);
  for (auto [input, tap] : product.segments) {
    const auto *weights = reinterpret_cast<const float *>(product.weights + tap * product.tapStep);
    const float *windows[dottedRows];
    UNROLLED for (size_t r = 0; r < dottedRows; ++r) windows[r] = reinterpret_cast<const float *>(
        product.input + (rows[std::min(r, rows.size() - 1)].input + input));
    simd::HWY_NAMESPACE::forEachVector(product.depth, [&](auto at) HWY_ATTR {
      const Floats weight = at.load(weights);
      UNROLLED for (size_t r = 0; r < dottedRows; ++r) sums[r] =
          hn::MulAdd(at.load(windows[r]), weight, sums[r]);
    });
  }
  std::array<float, dottedRows> totals;
  UNROLLED for (size_t r = 0; r < dottedRows; ++r) totals[r] = hn::ReduceSum(d, sums[r]);
  return totals;
}

HWY_FLATTEN void multiplyOneFilter(const Product &product) {
  const Finish finish = product.finish;
  const float shift = finish.shifts ? finish.shifts[product.filters.begin] : 0;
  const auto *residual = static_cast<const float *>(finish.residual);
  for (size_t first = 0; first < product.rows.size(); first += dottedRows) {
    std::span rows = product.rows.subspan(first, std::min(dottedRows, product.rows.size() - first));
    const std::array sums = dot(product, rows);
    for (size_t r = 0; r < rows.size(); ++r) {
      const int64_t place = product.place + rows[r].place + product.filters.begin;
      const float value = sums[r] + shift + (residual ? residual[place] : 0);
      static_cast<float *>(finish.output)[place] =
          std::min(std::max(value, finish.low), finish.high);
    }
  }
}

void multiplyFloats(const Product &product) {
  if (product.blockWidth == 1)
    multiplyOneFilter(product);
  else
    Multiplier<FloatTerms>::run(product);
}

/// It makes whole vectors on every target, so a plan that has it is never repacked.
constexpr int64_t portableWidth = 16;

int64_t blockWidthFor(int64_t filters) {
  if (lanes < portableWidth)
    return portableWidth;
  const int64_t vectors = ceilDiv(filters, lanes);
  return ceilDiv(vectors, ceilDiv(vectors, mostVectors)) * lanes;
}

bool suitsTarget(int64_t blockWidth) {
  return blockWidth % lanes == 0 &&
         blockWidth <= std::max<int64_t>(mostVectors * lanes, portableWidth);
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

int64_t blockWidthFor(int64_t filters) { DISPATCH(blockWidthFor, filters); }
bool suitsTarget(int64_t blockWidth) { DISPATCH(suitsTarget, blockWidth); }
void multiplyFloats(const Product &product) { DISPATCH(multiplyFloats, product); }

} // namespace nncc::cpu::conv
#endif
