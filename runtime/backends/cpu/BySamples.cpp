#include "runtime/backends/cpu/BySamples.h"

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {

static bool isAnyOf(const Call &call, std::initializer_list<const Kernel *> some) {
  return std::ranges::count(some, &findKernel(call.kernel)) > 0;
}

static bool sumsOverSamples(const Call &call) {
  return isAnyOf(call, {&kernels::convWeightGradient}) ||
         (isAnyOf(call, {&kernels::mapSum, &kernels::moments}) &&
          std::ranges::count(call.integers("axes"), 0) > 0);
}

std::optional<std::vector<bool>> inputsWithSamples(const Call &call) {
  using namespace kernels;
  const size_t rank = call.outputs[0].rank();
  auto isEmpty = [](const Layout &operand) { return operand.elements() == 0; };
  if (rank < 2 || std::ranges::any_of(call.inputs, isEmpty) || isEmpty(call.outputs[0]))
    return std::nullopt;
  std::vector<bool> haveSamples;
  if (const Reaches reaches = reachesOf(call, 0); reaches && !isAnyOf(call, {&moments})) {
    for (const Reach &reach : *reaches) {
      if (reach.axis && (reach.axis != 0 || !reach.isOneToOne()))
        return std::nullopt;
      haveSamples.push_back(reach.axis.has_value());
    }
    const bool isCutAlike = !isAnyOf(call, {&gather, &resample});
    return isCutAlike ? std::optional(haveSamples) : std::nullopt;
  }

  auto isFirst = [&](const char *axis) { return call.has(axis) && call.integer(axis) == 0; };
  // Only training has these, so they have no rule for bands.
  if (!isAnyOf(call, {&applyMask, &argMaxPool, &avgPoolGradient, &convWeightGradient, &mapSum,
                      &maxPoolGradient, &moments, &packMask}) ||
      isFirst("axis") || isFirst("piece_axis"))
    return std::nullopt;
  for (const Layout &input : call.inputs)
    haveSamples.push_back(input.rank() == rank && input.shape[0] > 1);
  return haveSamples;
}

namespace {

/// An operand, as a few samples' kernel gets it.
struct Operand {
  /// From one turn to the next.
  int64_t stepBytes = 0;
  /// Where its float32 copy lies in the scratch, if it has one.
  std::optional<int64_t> copyAt = {};
  Selection converter = {};
};

class BySamples final : public Implementation {
public:
  BySamples(Call call, const std::vector<bool> &haveSamples, int64_t samples, int64_t together)
      : turns(samples / together), sums(sumsOverSamples(call)),
        takesMoments(sums && isAnyOf(call, {&kernels::moments})),
        resultElements(call.outputs[0].elements()) {
    for (size_t i = 0; i < call.inputs.size(); ++i)
      inputs.push_back(haveSamples[i] ? take(call.inputs[i], together, /*isResult=*/false)
                                      : Operand());
    for (Layout &result : call.outputs)
      outputs.push_back(sums ? Operand{.copyAt = reserve(result)}
                             : take(result, together, /*isResult=*/true));
    inner = selectImplementation(TargetScope::current(), call);
    name = inner->name;
    repacking = inner->repacking;
    innerAt = std::exchange(scratchBytes, scratchBytes + inner->scratchBytes);
  }

  void prepare() override { inner->prepare(); }

  void run(const Buffers &buffers) const override {
    auto *scratch = static_cast<std::byte *>(buffers.scratch);
    std::array<const void *, mostOperands> from{};
    std::array<void *, mostOperands> to{};
    for (int64_t turn = 0; turn < turns; ++turn) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        from[i] = buffers.input<std::byte>(i) + turn * inputs[i].stepBytes;
        if (const std::optional<int64_t> at = inputs[i].copyAt)
          convert(inputs[i], std::exchange(from[i], scratch + *at), scratch + *at);
      }
      auto own = [&](size_t i) {
        return buffers.output<std::byte>(i) + turn * outputs[i].stepBytes;
      };
      for (size_t i = 0; i < outputs.size(); ++i)
        to[i] = outputs[i].copyAt && (!sums || turn > 0) ? scratch + *outputs[i].copyAt : own(i);
      inner->run({{from.data(), inputs.size()}, {to.data(), outputs.size()}, scratch + innerAt});

      for (size_t i = 0; i < outputs.size(); ++i)
        if (outputs[i].converter)
          convert(outputs[i], to[i], own(i));
      if (sums && turn > 0)
        accumulate(buffers, {{}, {to.data(), outputs.size()}}, turn);
    }
  }

  static constexpr size_t mostOperands = 64;

private:
  int64_t reserve(const Layout &floats) {
    return std::exchange(scratchBytes, alignUp(scratchBytes + floats.elements() * sizeof(float)));
  }

  /// Makes `layout` what the kernel will see.
  Operand take(Layout &layout, int64_t together, bool isResult) {
    Operand operand{layout.strides[0] * together * sizeOf(layout.type)};
    layout.shape[0] = together;
    if (!isNarrowFloat(layout.type))
      return operand;
    const Layout stored =
        std::exchange(layout, Layout::dense(ElementType::F32, layout.shape, layout.order()));
    operand.copyAt = reserve(layout);
    operand.converter =
        isResult ? selectConversion(layout, stored) : selectConversion(stored, layout);
    return operand;
  }

  static void convert(const Operand &operand, const void *from, void *to) {
    operand.converter->run({{&from, 1}, {&to, 1}});
  }

  /// Takes one more turn's results into those of so many `earlier` ones.
  void accumulate(const Buffers &totals, const Buffers &latest, int64_t earlier) const {
    parallelFor(resultElements, outputs.size(), [&](int64_t begin, int64_t end) {
      const float share = 1.0f / (earlier + 1);
      for (int64_t at = begin; takesMoments && at < end; ++at) {
        float &mean = totals.output(0)[at], &variance = totals.output(1)[at];
        const float gap = latest.output(0)[at] - mean;
        mean += gap * share;
        variance += (latest.output(1)[at] - variance + gap * gap * (1 - share)) * share;
      }
      for (size_t i = 0; !takesMoments && i < outputs.size(); ++i)
        std::transform(totals.output(i) + begin, totals.output(i) + end, latest.output(i) + begin,
                       totals.output(i) + begin, std::plus());
    });
  }

  int64_t turns;
  bool sums, takesMoments;
  int64_t resultElements, innerAt = 0;
  std::vector<Operand> inputs, outputs;
  Selection inner;
};

} // namespace

Selection selectBySamples(const Call &call) {
  const std::optional<std::vector<bool>> haveSamples = inputsWithSamples(call);
  auto isNarrow = [](const Layout &operand) { return isNarrowFloat(operand.type); };
  const bool givesNarrow = std::ranges::any_of(call.outputs, isNarrow);
  if (!haveSamples || (givesNarrow && sumsOverSamples(call)) ||
      std::max(call.inputs.size(), call.outputs.size()) > BySamples::mostOperands)
    return nullptr;
  int64_t samples = 0, elements = call.outputs[0].elements();
  bool readsNarrow = false;
  for (size_t i = 0; i < call.inputs.size(); ++i)
    if ((*haveSamples)[i]) {
      samples = call.inputs[i].shape[0];
      elements = std::max(elements, call.inputs[i].elements());
      readsNarrow |= isNarrow(call.inputs[i]);
    }
  if (samples < 2 || !(readsNarrow || givesNarrow))
    return nullptr;

  // Enough to repay arranging a weight, and few enough to stay in the last cache.
  constexpr int64_t mostElements = 1 << 20;
  int64_t together = std::clamp<int64_t>(mostElements / (elements / samples + 1), 1, samples);
  while (samples % together != 0)
    --together;
  return std::make_unique<BySamples>(call, *haveSamples, samples, together);
}

} // namespace nncc::cpu
