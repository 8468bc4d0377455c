#include "tools/nncc-run/Accuracy.h"

#include <ranges>

namespace nncc {

/// The classes lie along axis 1 or, as MXNet allows, along the trailing axes.
static std::optional<AxisSplit> findClasses(const Shape &scores, const Shape &labels) {
  int64_t positions = elementCount(labels), elements = elementCount(scores);
  if (scores.size() < 2 || labels.empty() || scores[0] != labels[0] || positions == 0 ||
      elements <= positions)
    return std::nullopt;
  if (positions * scores[1] == elements)
    return AxisSplit{scores[0], scores[1], positions / scores[0]};
  if (labels.size() < scores.size() &&
      std::ranges::equal(labels, Dims(scores).first(labels.size())))
    return AxisSplit{positions, elements / positions, 1};
  return std::nullopt;
}

std::optional<Accuracy> Accuracy::of(const Entry &forward, const Entry &evaluate) {
  std::optional<Accuracy> first;
  for (const TensorInfo &label : forward.inputs) {
    if (std::ranges::count(evaluate.inputs, label.name, &TensorInfo::name) > 0)
      continue;
    for (size_t i = 0; i < evaluate.outputs.size(); ++i) {
      const TensorInfo &output = evaluate.outputs[i];
      std::optional<AxisSplit> classes = findClasses(output.shape, label.shape);
      if (!classes)
        continue;
      // Among several heads, MXNet's names tell that X_label belongs to X_output.
      if (label.name == output.name.substr(0, output.name.rfind('_')) + "_label")
        return Accuracy{label, i, *classes};
      if (!first)
        first = {label, i, *classes};
    }
  }
  return first;
}

void Accuracy::add(const Array &scores, const Array &labels, double share) {
  for (int64_t i = 0, count = std::llround(share * labels.elements()); i < count; ++i) {
    auto wanted = load<double>(labels.type, labels.data, i);
    if (wanted < 0 || wanted >= classes.length || wanted != std::floor(wanted))
      continue;
    int64_t start = i / classes.inner * classes.length * classes.inner + i % classes.inner;
    auto scoreOf = [&](int64_t number) {
      return load<double>(scores.type, scores.data, start + number * classes.inner);
    };
    correct +=
        std::ranges::max(std::views::iota(int64_t{0}, classes.length), {}, scoreOf) == wanted;
    ++counted;
  }
}

} // namespace nncc
