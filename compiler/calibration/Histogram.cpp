#include "compiler/calibration/Histogram.h"

#include <numeric>

namespace nncc {

void extend(int8::Range &range, std::span<const float> values) {
  auto [low, high] = range;
  for (float value : values) {
    if ((value < low || value > high) && std::isfinite(value))
      (value < low ? low : high) = value;
  }
  range = {low, high};
}

Histogram::Histogram(int8::Range extremes)
    : extremes(extremes), binWidth(std::max(-extremes.low, extremes.high) / bins), negative(bins),
      positive(bins) {}

void Histogram::add(std::span<const float> values, double weight) {
  total += weight * values.size();
  if (!std::isnormal(binWidth))
    return;
  for (float value : values)
    if (value != 0 && std::isfinite(value))
      (value < 0 ? negative : positive)[static_cast<size_t>(
          std::min<float>(std::abs(value) / binWidth, bins - 1))] += weight;
}

int8::Range Histogram::clippedTo(size_t lowBins, size_t highBins) const {
  return {std::max(extremes.low, -binWidth * lowBins),
          std::min(extremes.high, binWidth * highBins)};
}

int8::Range Histogram::byPercentile(double percent) const {
  auto binsKept = [&](const std::vector<double> &counts) {
    size_t kept = bins;
    for (double spare = total * (1 - percent / 100); kept > 0 && spare >= counts[kept - 1]; --kept)
      spare -= counts[kept - 1];
    return kept;
  };
  int8::Range range = clippedTo(binsKept(negative), binsKept(positive));
  // A tensor that is nearly all zeros would otherwise lose its few values.
  return range.low == range.high ? extremes : range;
}

/// The Kullback-Leibler divergence from `kept`, with the clipped values in its last bin, of the
/// same bins averaged in `levels` groups.
static double divergence(std::span<const double> kept, double clipped, size_t levels) {
  double inside = std::reduce(kept.begin(), kept.end()), sum = 0;
  for (size_t level = 0; level < levels; ++level) {
    size_t first = level * kept.size() / levels, end = (level + 1) * kept.size() / levels;
    std::span group = kept.subspan(first, end - first);
    double occupied = group.size() - std::ranges::count(group, 0);
    // A small floor stands in for an empty group that the clipped values land in.
    double quantized =
        std::max(std::reduce(group.begin(), group.end()) / std::max(occupied, 1.0), 1e-4) /
        std::max(inside, 1.0);
    for (size_t bin = first; bin < end; ++bin)
      if (double share = (kept[bin] + (bin + 1 == kept.size() ? clipped : 0)) / (inside + clipped);
          share > 0)
        sum += share * std::log(share / quantized);
  }
  return sum;
}

int8::Range Histogram::byEntropy() const {
  std::vector<double> magnitudes(bins);
  std::ranges::transform(negative, positive, magnitudes.begin(), std::plus{});
  size_t levels = extremes.low < 0 && extremes.high > 0 ? 128 : 256, best = bins;
  // Spiky distributions, such as a flat background's, can favour cutting off most of the signal.
  double mostClipped = std::reduce(magnitudes.begin(), magnitudes.end()) / 100, clipped = 0;
  double least = INFINITY;
  for (size_t kept = bins; kept >= levels; --kept) {
    if (double measured = divergence(std::span(magnitudes).first(kept), clipped, levels);
        measured < least)
      std::tie(least, best) = std::pair(measured, kept);
    clipped += magnitudes[kept - 1];
    if (clipped > mostClipped)
      break;
  }
  return clippedTo(best, best);
}

} // namespace nncc
