#include "compiler/calibration/Outliers.h"

#include "compiler/calibration/Histogram.h"
#include "dialects/nn/Builder.h"
#include "passes/quantize/Selection.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {
namespace {

/// Shows `see` each token that goes into a layer.
class TokenObserver final : public Instance::Observer {
public:
  using See = std::function<void(const std::string &layer, std::span<const float> tokens)>;
  explicit TokenObserver(See see) : see(std::move(see)) {}

  void before(const Task &task, const Buffers &buffers) override {
    const Call &call = task.step->call;
    if (call.kernel == kernels::dense.name && call.inputs[0].type == ElementType::F32 &&
        call.inputs[0].isRowMajor())
      see(task.step->name, {buffers.input(), static_cast<size_t>(call.inputs[0].elements())});
  }

private:
  See see;
};

float magnitudeOf(int8::Range range) { return std::max(-range.low, range.high); }
std::string rowFor(const std::string &layer, const auto &part) {
  return text("{}[{}]", layer, part);
}

/// Folds each column of a layer's weight into `totals`.
void foldColumns(nn::DenseOp layer, std::vector<float> &totals,
                 float (*fold)(float total, float weight)) {
  const Array weight = nn::evaluate(layer.getWeight());
  totals.resize(weight.shape[1]);
  for (const float *next = static_cast<const float *>(weight.data), *end = next + weight.elements();
       next != end;)
    for (float &total : totals)
      total = fold(total, *next++);
}

} // namespace

/// What an input's channels are multiplied by, if anything, and its range after that.
struct TokenLayers::Evening {
  std::vector<float> factors;
  int8::Range range;
};

TokenLayers::TokenLayers(ArrayRef<std::pair<std::string, Value>> names) {
  llvm::DenseMap<Value, std::string> nameOf;
  for (const auto &[name, tensor] : names)
    nameOf[tensor] = name;
  for (const auto &[name, tensor] : names) {
    auto layer = tensor.getDefiningOp<nn::DenseOp>();
    if (!layer || rankOf(tensor) < 3 || !nn::dependsOnlyOnConstants(layer.getWeight()) ||
        !nameOf.contains(int8::sourceOf(layer.getInput())))
      continue;
    Input &input = inputs[layer.getInput()];
    input.name = nameOf[int8::sourceOf(layer.getInput())];
    input.readers.push_back({name, layer});
  }
}

TokenLayers::Evening TokenLayers::eveningOf(const Input &input, const RangeTable &table) {
  const std::string &name = input.readers[0].name;
  if (!findRange(table, rowFor(name, 0)))
    return {{}, findRange(table, input.name).value_or(int8::Range())};

  Evening evening;
  for (const Layer &layer : input.readers)
    foldColumns(layer.op, evening.factors,
                [](float total, float weight) { return std::max(total, std::abs(weight)); });
  for (auto [channel, factor] : llvm::enumerate(evening.factors)) {
    const std::optional<int8::Range> range = findRange(table, rowFor(name, channel));
    require(range.has_value(), "there is no range for '{}'; calibrate this model again",
            rowFor(name, channel));
    // The input's channel and the weight's column end with one magnitude.
    constexpr float least = 1e-5;
    factor = std::sqrt(std::max(factor, least) / std::max(magnitudeOf(*range), least));
    extend(evening.range, std::array{range->low * factor, range->high * factor});
  }
  return evening;
}

void TokenLayers::measure(RangeTable &table, Pass runAll) const {
  if (inputs.empty())
    return;
  measureChannels(table, runAll);
  measureNoise(table, runAll);
}

void TokenLayers::measureChannels(RangeTable &table, Pass runAll) const {
  llvm::MapVector<StringRef, std::vector<int8::Range>> channels;
  for (const auto &[tensor, input] : inputs)
    channels[input.readers[0].name].resize(nn::sizeAlong(tensor, -1));
  TokenObserver observer([&](const std::string &layer, std::span<const float> tokens) {
    if (auto *found = channels.find(layer); found != channels.end())
      for (size_t i = 0; i < tokens.size(); ++i)
        extend(found->second[i % found->second.size()], tokens.subspan(i, 1));
  });
  runAll(observer);

  for (const auto &[layer, ranges] : channels) {
    auto magnitudes = llvm::map_to_vector(ranges, magnitudeOf);
    llvm::sort(magnitudes);
    // Below this, evening out would gain less than a bit or two, and cost a pass.
    constexpr float outlying = 3;
    if (magnitudes.back() > outlying * magnitudes[magnitudes.size() / 2])
      for (auto [channel, range] : llvm::enumerate(ranges))
        table[rowFor(layer.str(), channel)] = range;
  }
}

void TokenLayers::measureNoise(RangeTable &table, Pass runAll) const {
  struct Meter {
    Evening evening;
    /// How much of the result's square each input channel accounts for.
    std::vector<float> gains;
    double shares = 0, tokens = 0;

    // Each token counts alike, since a few huge ones would hide what becomes of the rest.
    void add(std::span<const float> token) {
      const nn::Grid grid = int8::activationGrid(evening.range);
      double signal = 0, noise = 0;
      for (auto [channel, value] : llvm::enumerate(token)) {
        const float step = grid.scale / (evening.factors.empty() ? 1 : evening.factors[channel]);
        const float error =
            std::clamp<float>(std::nearbyint(value / step), -grid.zero, 255 - grid.zero) * step -
            value;
        signal += gains[channel] * value * value;
        noise += gains[channel] * error * error;
      }
      if (std::isnormal(signal)) {
        shares += noise / signal;
        ++tokens;
      }
    }
  };

  llvm::MapVector<StringRef, Meter> meters;
  for (const Input &input : llvm::make_second_range(inputs))
    for (const Evening evening = eveningOf(input, table); const Layer &layer : input.readers) {
      Meter &meter = meters[layer.name] = {evening, {}};
      foldColumns(layer.op, meter.gains,
                  [](float total, float weight) { return total + weight * weight; });
    }
  TokenObserver observer([&](const std::string &layer, std::span<const float> tokens) {
    if (auto *found = meters.find(layer); found != meters.end())
      for (const size_t width = found->second.gains.size(); !tokens.empty();
           tokens = tokens.subspan(width))
        found->second.add(tokens.first(width));
  });
  runAll(observer);
  for (const auto &[layer, meter] : meters)
    table[rowFor(layer.str(), "noise")] = {
        0, static_cast<float>(std::sqrt(meter.shares / std::max(meter.tokens, 1.0)))};
}

void TokenLayers::apply(const RangeTable &table, const LowerInt8PassOptions &options) {
  constexpr float mostNoise = 0.05;
  for (auto &[tensor, input] : inputs) {
    const Evening evening = eveningOf(input, table);
    Value evened;
    for (auto [name, layer] : input.readers) {
      mlir::OpBuilder ops(layer);
      if (!options.force &&
          findRange(table, rowFor(name, "noise")).value_or(int8::Range()).high > mostNoise) {
        layer->setAttr(nn::NNDialect::noisyAttribute, ops.getUnitAttr());
        ++noisyLayers;
      }
      if (evening.factors.empty() || int8::isKeptFloat(layer, options))
        continue;
      nn::Builder b(ops, tensor.getLoc());
      const Value factors =
          b.constant(Array::of(ElementType::F32, {std::ssize(evening.factors)}, evening.factors));
      if (!evened) {
        evened = b.mul(tensor, factors);
        int8::setRange(evened, evening.range);
      }
      layer.getInputMutable().assign(evened);
      layer.getWeightMutable().assign(b.div(layer.getWeight(), factors));
      applied[layer] = evening.factors;
    }
  }
}

std::string TokenLayers::summarize() const {
  if (applied.empty() && noisyLayers == 0)
    return "";
  return text(
      "outliers evened out for {} layers; {} stay in float, as their inputs would be too coarse\n",
      applied.size(), noisyLayers);
}

} // namespace nncc
