#pragma once

#include "passes/quantize/Selection.h"

namespace nncc {

/// Widens `range` to hold the finite ones among `values`. Masks put infinities in some tensors.
void extend(int8::Range &range, std::span<const float> values);

/// How the magnitudes of one tensor's values are spread, on each side of zero.
class Histogram {
public:
  /// `extremes` holds all the values to come.
  explicit Histogram(int8::Range extremes);

  /// Each value counts as `weight` of one.
  void add(std::span<const float> values, double weight);

  /// The range that leaves out `100 - percent` percent of the values at each end.
  int8::Range byPercentile(double percent) const;
  /// The range whose 8-bit version of the distribution diverges least from it.
  int8::Range byEntropy() const;

private:
  static constexpr size_t bins = 2048;

  int8::Range clippedTo(size_t lowBins, size_t highBins) const;

  int8::Range extremes;
  float binWidth;
  /// Exact zeros are in neither: every grid holds them, and a ReLU makes many.
  std::vector<double> negative, positive;
  double total = 0;
};

} // namespace nncc
