#include "compiler/import/Resize.h"

#include "compiler/import/Tensors.h"

namespace nncc::compose {

static Shape repeatedPositions(int64_t size, int64_t factor) {
  Shape positions(elementCount(Shape{size, factor}));
  for (auto [index, position] : llvm::enumerate(positions))
    position = static_cast<int64_t>(index) / factor;
  return positions;
}

Value enlarge(Builder &b, Value input, int64_t axis, int64_t factor) {
  const Size size = nn::extentAlong(input, axis);
  if (factor == 1)
    return input;
  Value positions =
      b.slice(b.integers(repeatedPositions(size.most(), factor)), 0, 0, size * factor);
  return b.kernel<nn::GatherOp>({input, positions},
                                {b.attribute("axis", axis), b.attribute("repeats", factor)});
}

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
  if (llvm::all_of(weights, [](float weight) { return weight == 1; })) {
    const int64_t size = nn::sizeAlong(input, axis), factor = floorDiv(std::ssize(sources), size);
    return factor > 0 && sources == repeatedPositions(size, factor)
               ? enlarge(b, input, axis, factor)
               : gather(b, input, b.integers(sources), axis);
  }
  return b.kernel<nn::ResampleOp>(
      b.cast(input, ElementType::F32),
      {b.attribute("axis", axis), b.attribute("taps", static_cast<int64_t>(width)),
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

SmallVector<Tap> tapsAround(Builder &b, Value coordinates, const Interpolation &method) {
  Value below = b.map(Function::Floor, coordinates), fraction = b.sub(coordinates, below);
  Value above = b.add(below, 1), rest = b.sub(1, fraction);
  if (method.kind == Interpolation::Linear)
    return {{below, rest}, {above, fraction}};
  const double a = method.cubicCoefficient;
  auto near = [&](Value x) { return b.add(b.mul(b.mul(b.sub(b.mul(x, a + 2), a + 3), x), x), 1); };
  auto far = [&](Value x, Value other) { return b.mul(b.mul(b.mul(x, a), other), other); };
  return {{b.sub(below, 1), far(fraction, rest)},
          {below, near(fraction)},
          {above, near(rest)},
          {b.add(above, 1), far(rest, fraction)}};
}

} // namespace nncc::compose
