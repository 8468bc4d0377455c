#include "compiler/calibration/Cost.h"

#include "compiler/io/Progress.h"
#include "passes/quantize/Selection.h"
#include "runtime/core/Copy.h"
#include "runtime/kernels/Kernel.h"

#include <chrono>

namespace nncc {
namespace {

struct Difference {
  double squaredError = 0, squaredSignal = 0, largest = 0;
  bool hasNan = false;

  void add(const Array &actual, const Array &expected, double weight = 1) {
    // A size that depends on data may differ between the two.
    for (int64_t i = 0, count = std::min(expected.elements(), actual.elements()); i < count; ++i) {
      auto wanted = load<double>(expected.type, expected.data, i);
      double error = std::abs(load<double>(actual.type, actual.data, i) - wanted);
      hasNan = hasNan || std::isnan(wanted);
      if (!std::isfinite(wanted))
        continue;
      squaredError += weight * error * error;
      squaredSignal += weight * wanted * wanted;
      largest = std::max(largest, error);
    }
  }

  double percent() const {
    return squaredError == 0 ? 0 : 100 * std::sqrt(squaredError / squaredSignal);
  }
};

io::Batch copyOf(io::Batch arrays) {
  for (Array &array : arrays)
    array = Array::decode(StoredType::of(array.type), array.shape, array.bytes(),
                          /*owner=*/nullptr);
  return arrays;
}

void roundToGrid(std::span<float> values, nn::Grid grid) {
  for (float &value : values)
    value = std::clamp<float>(std::nearbyint(value / grid.scale), -grid.zero, 255 - grid.zero) *
            grid.scale;
}

/// Rounds one layer's input and weight just before it runs, and then puts the weight back.
class Experiment final : public Instance::Observer {
public:
  Experiment(Runner &model, const QuantizedLayer &layer, int weightLimit)
      : model(model), layer(layer), weightLimit(weightLimit) {}

  void before(const Task &task, const Buffers &buffers) override {
    const Step &step = *task.step;
    if (step.name != layer.name || !findKernel(step.call.kernel).takesPackedWeight)
      return;
    const Layout &input = step.call.inputs[0], &layout = step.call.inputs[1];
    if (input.isDense()) {
      const std::span values(const_cast<float *>(buffers.input()), input.elements());
      applyFactors(values, std::multiplies());
      roundToGrid(values, layer.input);
      applyFactors(values, std::divides());
    }
    if (step.inputs[1].space != schema::Space::Weights || !(layout.packing || layout.isRowMajor()))
      return;
    weight = model.weight(step.inputs[1]);
    original.assign(weight.begin(), weight.end());
    Packing stored = layout.packing.value_or(Packing::rowMajor(layout.shape)),
            plain = Packing::rowMajor(stored.shape);
    std::vector<float> values(layout.elements());
    repack(ElementType::F32, weight.data(), stored, values.data(), plain);
    applyFactors(values, std::divides());
    for (size_t length = values.size() / layout.shape[0], first = 0; first < values.size();
         first += length) {
      std::span<float> row = std::span(values).subspan(first, length);
      float scale = int8::symmetricGrid(row, weightLimit).scale;
      for (float &value : row)
        value /= scale;
      int8::roundChannel(row, length / layout.shape[1], weightLimit);
      for (float &value : row)
        value *= scale;
    }
    applyFactors(values, std::multiplies());
    repack(ElementType::F32, values.data(), plain, weight.data(), stored);
  }

  void after(const Task &, const Buffers &) override {
    std::ranges::copy(std::exchange(original, {}), weight.begin());
  }

private:
  /// To rows of channels.
  void applyFactors(std::span<float> values, auto operation) const {
    for (size_t i = 0; i < values.size() && !layer.factors.empty(); ++i)
      values[i] = operation(values[i], layer.factors[i % layer.factors.size()]);
  }

  Runner &model;
  const QuantizedLayer &layer;
  int weightLimit;
  std::span<std::byte> weight;
  std::vector<std::byte> original;
};

} // namespace

std::string describeOutputErrors(Runner &floatModel, Runner &int8Model,
                                 const io::DataSet &samples) {
  const std::vector<TensorInfo> &outputs = floatModel.entry().outputs;
  std::vector<Difference> differences(outputs.size());
  io::Progress progress("Comparing with float", samples.batchCount);
  samples.forEachBatch([&](const io::Batch &batch, double share) {
    for (auto [difference, actual, expected] :
         llvm::zip(differences, int8Model.run(batch), floatModel.run(batch)))
      difference.add(actual, expected, share);
    progress.advance();
    return true;
  });
  std::string lines;
  for (auto [output, difference] : llvm::zip(outputs, differences))
    lines += text("error    {:.2f}% of {} against float, at most {:.3g}{}\n", difference.percent(),
                  output.name, difference.largest,
                  difference.hasNan ? "; but the float model gives NaN on this data" : "");
  return lines;
}

std::string describeWorstLayers(Runner &floatModel, const io::DataSet &samples,
                                ArrayRef<QuantizedLayer> layers, int weightLimit) {
  // The report is no part of the plan, so the clock may bound it.
  auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  std::vector<std::pair<double, std::string>> errors;
  io::Progress progress("Ranking layers", layers.size());
  samples.forEachBatch([&](const io::Batch &batch, double) {
    io::Batch expected = copyOf(floatModel.run(batch));
    for (const QuantizedLayer &layer : layers) {
      if (std::chrono::steady_clock::now() > deadline)
        break;
      Experiment experiment(floatModel, layer, weightLimit);
      Difference difference;
      for (auto [actual, wanted] : llvm::zip(floatModel.run(copyOf(batch), &experiment), expected))
        difference.add(actual, wanted);
      errors.emplace_back(std::isnan(difference.percent()) ? INFINITY : difference.percent(),
                          layer.name);
      progress.advance();
    }
    return false;
  });

  constexpr size_t shown = 5;
  std::ranges::sort(errors, std::greater{});
  std::string lines;
  for (const auto &[percent, name] : ArrayRef(errors).take_front(shown))
    lines += text("{:<9}{:.2f}% from {}\n", lines.empty() ? "worst" : "", percent, name);
  if (!errors.empty())
    lines +=
        text("{:9}each alone, on the first batch{}; --keep-float NAME leaves one in float\n", "",
             errors.size() < layers.size() ? text(", of the first {} layers", errors.size()) : "");
  return lines;
}

} // namespace nncc
