// A layer whose kernel cannot finish its results in registers: an int8 one with an activation that
// is no clip, or any whose result or residual is not channels-last. The sums wait as floats, a
// cache-sized part at a time, and a map does the rest.

#include "runtime/backends/cpu/Parts.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace {

using enum LinearLayer::Input;

/// Of the sums and any residual.
Program epilogueOf(const LinearLayer &layer) {
  using Argument = Program::Argument;
  Program program;
  auto scaled = [&](Argument value, float scale) {
    return scale == 1 ? value : program.append(Function::Mul, {value, program.addLiteral(scale)});
  };
  Argument value;
  if (layer.hasResidual)
    value =
        program.append(Function::Add, {value, scaled({Argument::Input, 1}, layer.residualScale)});
  for (const auto &[function, arguments] : layer.activation.instructions) {
    std::vector given = {value};
    for (Argument literal : std::span(arguments).subspan(1))
      given.push_back(program.addLiteral(layer.activation.literals[literal.index]));
    value = program.append(function, given);
  }
  value = scaled(value, layer.outputScale);
  if (layer.outputZero != 0)
    program.append(Function::Add, {value, program.addLiteral(layer.outputZero)});
  return program;
}

Call tailOf(const Call &call, const LinearLayer &layer, const Layout &sums) {
  Program program = epilogueOf(layer);
  if (program.instructions.empty())
    program = Program::of(Function::Identity);
  if (call.outputs[0].type != ElementType::F32)
    program.append(Function::RoundEven, {{Program::Argument::Result,
                                          static_cast<int>(program.instructions.size()) - 1}});
  Call tail{kernels::map.name, {sums}, call.outputs, {{"program", program.encode()}}};
  if (layer.hasResidual)
    tail.inputs.push_back(call.inputs[Residual]);
  return tail;
}

Call headOf(Call call, const Layout &sums) {
  call.inputs.resize(Residual);
  call.outputs = {sums};
  for (const char *name : {"activation", "residual_scale", "output_scale", "output_zero"})
    call.attributes.erase(name);
  return call;
}

class TwoSteps final : public Implementation {
public:
  TwoSteps(Selection first, Selection second, const Layout &sums)
      : head(std::move(first)), tail(std::move(second)), sumsAt(alignUp(head->scratchBytes)) {
    name = head->name + "+map";
    repacking = head->repacking;
    scratchBytes = sumsAt + sums.byteRange().second;
  }

  void run(const Buffers &buffers) const override {
    void *sums = static_cast<std::byte *>(buffers.scratch) + sumsAt;
    head->run({buffers.inputs.first(Residual), {&sums, 1}, buffers.scratch});
    std::array<const void *, 2> terms = {sums, buffers.inputs.back()};
    tail->run({{terms.data(), buffers.inputs.size() > Residual ? 2u : 1u}, buffers.outputs});
  }

private:
  Selection head, tail;
  int64_t sumsAt;
};

Selection selectPart(const Call &call) {
  LinearLayer layer(call);
  size_t rank = layer.outputShape.size();
  Layout sums = Layout::dense(ElementType::F32, layer.outputShape,
                              layer.kind == LinearLayer::Dense ? rowMajorOrder(rank)
                                                               : channelsLastOrder(rank));
  Call summing = headOf(call, sums);
  for (auto select :
       {selectSlidingLayer, selectByteDepthwise, selectDepthwiseLayer, selectProductLayer})
    if (Selection head = select(summing, LinearLayer(summing)))
      return std::make_unique<TwoSteps>(std::move(head), selectMap(tailOf(call, layer, sums)),
                                        sums);
  return nullptr;
}

} // namespace

Selection selectTwoStepLayer(const Call &call, const LinearLayer &layer) {
  constexpr int64_t cachedSums = 1 << 15;
  int teams = conv::teamsFor(inferResults(call).products, call.inputs[Weight].elements());
  return selectInParts(call, {outerAxesOf(call, layer), teams, cachedSums}, selectPart);
}

} // namespace nncc::cpu
