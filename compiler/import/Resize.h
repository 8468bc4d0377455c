#pragma once

#include "dialects/nn/Builder.h"

namespace nncc::compose {

/// For each result, the weight of each input position that it draws on.
using Taps = std::vector<std::map<int64_t, double>>;

/// Applies `taps` along `axis`, as a view or a gather if that is all that they amount to.
Value resample(nn::Builder &b, Value input, int64_t axis, const Taps &taps);

/// Repeats each element along `axis`, in the form that can run in bands.
Value enlarge(nn::Builder &b, Value input, int64_t axis, int64_t factor);

struct Interpolation {
  enum Kind : uint8_t { Linear, Cubic };
  Kind kind = Linear;
  double cubicCoefficient = -0.75;
  /// Above 1, it widens the filter, which prevents aliasing when shrinking.
  double stretch = 1;
  /// Whether positions beyond the edges get no weight, instead of the edge's value.
  bool excludesOutside = false;
};

/// Samples `axis` at `coordinates`, where a whole number is the centre of an element.
Value interpolate(nn::Builder &b, Value input, int64_t axis, const std::vector<double> &coordinates,
                  const Interpolation &method);

/// A position, as a whole float that may lie beyond the edges, and its weight.
struct Tap {
  Value position, weight;
};
/// What to draw on for coordinates that only a run knows. `method` must not stretch.
SmallVector<Tap> tapsAround(nn::Builder &b, Value coordinates, const Interpolation &method);

} // namespace nncc::compose
