#include "compiler/import/RandomWeights.h"

#include "dialects/Limits.h"

#include <random>

namespace nncc {

Array randomWeight(std::string_view name, const Shape &shape, WeightRole role) {
  require(elementCount(shape) <= limits::computedElements,
          "a made-up weight of shape {} is over the limit of {} elements", formatShape(shape),
          limits::computedElements);
  auto [array, data] = Array::allocate(ElementType::F32, shape);
  int64_t count = array.elements();
  float centre = 0, spread = 0.1f;
  if (role == WeightRole::Scale)
    std::tie(centre, spread) = std::pair(1.0f, 0.25f);
  else if (role == WeightRole::Matrix && count > 0 && !shape.empty())
    spread = std::sqrt(3.0f * shape[0] / count);

  // The standard fixes the engines' sequences, but not those of the distributions.
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 generator(seed);
  for (float &value : std::span(static_cast<float *>(data), count))
    value = centre + spread * (static_cast<int32_t>(generator()) * 0x1p-31f);
  return array;
}

} // namespace nncc
