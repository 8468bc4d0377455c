#include "compiler/import/Resize.h"

#include "compiler/import/Tensors.h"

namespace nncc::compose {

Value resample(Builder &b, Value input, int64_t axis, const Taps &taps) {
  size_t width = 1;
  for (const auto &row : taps)
    width = std::max(width, row.size());
  Shape sources;
  std::vector<float> weights;
  for (const auto &row : taps) {
    for (auto [source, weight] : row) {
      sources.push_back(source);
      weights.push_back(weight);
    }
    sources.resize(sources.size() + width - row.size(), row.empty() ? 0 : sources.back());
    weights.resize(sources.size());
  }
  if (llvm::all_of(weights, [](float weight) { return weight == 1; }))
    return gather(b, input, b.integers(sources), axis);
  return b.kernel<nn::ResampleOp>(
      input, {b.attribute("axis", axis), b.attribute("taps", static_cast<int64_t>(width)),
              b.attribute("sources", sources), b.attribute("weights", weights)});
}

static double filter(const Interpolation &method, double distance) {
  double x = std::abs(distance), a = method.cubicCoefficient;
  if (method.kind == Interpolation::Linear)
    return std::max(1 - x, 0.0);
  // Keys' cubic convolution.
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

Value interpolate(Builder &b, Value input, int64_t axis, const std::vector<double> &coordinates,
                  const Interpolation &method) {
  int64_t size = nn::sizeAlong(input, axis);
  double radius = (method.kind == Interpolation::Linear ? 1 : 2) * method.stretch;
  Taps taps;
  for (double coordinate : coordinates) {
    require(size > 0 && std::abs(coordinate) + radius < maxElements,
            "cannot sample an axis of size {} at {}", size, coordinate);
    std::map<int64_t, double> &row = taps.emplace_back();
    double total = 0;
    for (int64_t source = std::ceil(coordinate - radius); source <= coordinate + radius; ++source) {
      double weight = filter(method, (source - coordinate) / method.stretch);
      int64_t inside = std::clamp<int64_t>(source, 0, size - 1);
      if (weight != 0 && (inside == source || !method.excludesOutside)) {
        row[inside] += weight;
        total += weight;
      }
    }
    for (auto &[source, weight] : row)
      weight /= total;
  }
  return resample(b, input, axis, taps);
}

} // namespace nncc::compose
