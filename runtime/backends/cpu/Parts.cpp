#include "runtime/backends/cpu/Parts.h"

#include "runtime/backends/Workers.h"
#include "runtime/kernels/Kernel.h"

#include <numeric>

namespace nncc::cpu {
namespace {

using Visitor = std::function<void(const Call &)>;

void forEachPartOf(const Call &call, Dims axes, int64_t teams, int64_t mostElements,
                   const Visitor &visit) {
  const Layout &result = call.outputs[0];
  int64_t wanted = ceilDiv(ceilDiv(result.elements(), mostElements), teams) * teams;
  if (wanted == 1 || axes.empty() || !reachesOf(call, axes[0]))
    return visit(call);

  constexpr int64_t evenEnough = 4;
  const int64_t size = result.shape[axes[0]];
  bool suffices = size % wanted == 0 || size >= std::max(wanted, evenEnough * teams);
  if (suffices || axes.size() == 1) {
    for (int64_t part = 0, parts = std::min(size, wanted); part < parts; ++part)
      visit(narrow(call, axes[0], Range{0, size}.share(part, parts)));
    return;
  }
  for (int64_t i = 0; i < size; ++i)
    forEachPartOf(narrow(call, axes[0], {i, i + 1}), axes.subspan(1), teams / std::gcd(size, teams),
                  mostElements, visit);
}

constexpr size_t mostInputs = LinearLayer::Residual + 1;

struct Part {
  size_t variant = 0;
  /// In bytes, from the whole call's operands.
  std::array<int64_t, mostInputs> inputOffsets{};
  int64_t outputOffset = 0;
};

/// Moves a part's operand back to the whole one's start, and returns by how many bytes.
int64_t takeOffset(Layout &part, const Layout &whole) {
  return (std::exchange(part.offset, whole.offset) - whole.offset) * sizeOf(part.type);
}

class InParts final : public Implementation {
public:
  InParts(std::vector<Selection> chosen, std::vector<Part> allParts, int mostTeams)
      : variants(std::move(chosen)), parts(std::move(allParts)),
        teams(std::min<int64_t>(mostTeams, std::ssize(parts))) {
    name = variants[0]->name;
    usesOneDnn = variants[0]->usesOneDnn;
    repacking = variants[0]->repacking;
    for (const Selection &variant : variants)
      scratchEach = std::max(scratchEach, alignUp(variant->scratchBytes));
    scratchBytes = teams * scratchEach;
  }

  void prepare() override { std::ranges::for_each(variants, &Implementation::prepare); }

  void run(const Buffers &buffers) const override {
    runTeams(teams, [&](int team) {
      TargetScope alone(TargetScope::current().withWorkers(1));
      auto [first, end] = shareOf(std::ssize(parts), team, teams);
      for (const Part &part : std::span(parts).subspan(first, end - first))
        runPart(part, buffers, static_cast<std::byte *>(buffers.scratch) + team * scratchEach);
    });
  }

private:
  void runPart(const Part &part, const Buffers &whole, void *scratch) const {
    std::array<const void *, mostInputs> inputs{};
    for (size_t i = 0; i < whole.inputs.size(); ++i)
      inputs[i] = whole.input<std::byte>(i) + part.inputOffsets[i];
    void *output = whole.output<std::byte>() + part.outputOffset;
    variants[part.variant]->run({{inputs.data(), whole.inputs.size()}, {&output, 1}, scratch});
  }

  std::vector<Selection> variants;
  std::vector<Part> parts;
  int teams;
  int64_t scratchEach = 0;
};

} // namespace

Shape outerAxesOf(const Call &call, const LinearLayer &layer) {
  if (layer.kind == LinearLayer::Dense)
    return rowMajorOrder(layer.outputShape.size() - 1);
  // One row of the result reads several of the input, so a part of that row would have gaps.
  const Shape &input = call.inputs[LinearLayer::Data].shape;
  Shape axes = {0, 2};
  while (input[axes.back()] == 1 && axes.back() + 1 < std::ssize(input))
    axes.push_back(axes.back() + 1);
  return axes;
}

Selection selectInParts(const Call &call, const Cut &cut,
                        const std::function<Selection(const Call &)> &select) {
  std::vector<Call> distinct;
  std::vector<Part> parts;
  forEachPartOf(call, cut.axes, cut.teams, cut.mostElements, [&](Call piece) {
    Part &part = parts.emplace_back();
    for (size_t i = 0; i < piece.inputs.size(); ++i)
      part.inputOffsets.at(i) = takeOffset(piece.inputs[i], call.inputs[i]);
    part.outputOffset = takeOffset(piece.outputs[0], call.outputs[0]);
    part.variant = std::ranges::find(distinct, piece) - distinct.begin();
    if (part.variant == distinct.size())
      distinct.push_back(std::move(piece));
  });
  if (parts.size() == 1)
    return select(call);

  TargetScope alone(TargetScope::current().withWorkers(1));
  std::vector<Selection> variants;
  for (Call &piece : distinct) {
    bool isFirst = variants.empty();
    if (!isFirst && variants[0]->repacking)
      piece.inputs[LinearLayer::Weight].packing = variants[0]->repacking;
    const Selection &variant = variants.emplace_back(select(piece));
    if (!variant || (!isFirst && variant->repacking))
      return nullptr;
  }
  return std::make_unique<InParts>(std::move(variants), std::move(parts), cut.teams);
}

} // namespace nncc::cpu
