// Float convolutions, transposed convolutions and dense layers: how each is cut into parts for the
// workers and the cache, and where its packed weights come from.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/backends/cpu/conv/Depthwise.h"
#include "runtime/backends/cpu/conv/Direct.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace {

using namespace conv;
using enum LinearLayer::Input;

class FloatLayer : public Implementation {
public:
  void run(const Buffers &buffers) const final {
    Epilogue epilogue{buffers.output(), buffers.input(Bias), nullptr, &activation};
    if (copyResidual)
      copyResidual->run({buffers.inputs.subspan(Residual), buffers.outputs});
    if (buffers.inputs.size() > Residual)
      epilogue.addend = copyResidual ? buffers.output() : buffers.input(Residual);
    runTeams(teams, [&](int team) {
      float *scratch = teamScratch.of(team, buffers.scratch);
      Epilogue own = epilogue;
      if (biasStep != 1) {
        simd::gather(scratch + biasAt, epilogue.bias, biasStep, groups * filters);
        own.bias = scratch + biasAt;
      }
      runTeam(team, buffers.input(Data), buffers.input(Weight), own, scratch);
    });
  }

protected:
  FloatLayer(const Call &call, const LinearLayer &layer)
      : sweeps(Sweep::allOf(layer, *asImages(layer, call.inputs[Data]),
                            *asImages(layer, call.outputs[0]))),
        weight(call.inputs[Weight]), groups(layer.groups), filters(weight.shape[0] / groups),
        channels(weight.shape[1]), taps(elementCount(layer.window.kernel)),
        isPacked(isPackable(call)), teams(teamsFor(inferResults(call).products, weight.elements())),
        activation(layer.activation),
        biasStep(weight.shape[0] > 1 ? call.inputs[Bias].strides[0] : 1) {
    if (layer.hasResidual && !call.inputs[Residual].isArrangedLike(call.outputs[0]))
      copyResidual = selectCopy(call.inputs[Residual], call.outputs[0]);
    if (isPacked)
      return;
    Layout kernel{.shape = layer.window.kernel,
                  .strides = {weight.strides.begin() + 2, weight.strides.end()},
                  .packing = {}};
    forEachIndex(kernel.shape, [&](Dims tap) { tapOffsets.push_back(kernel.offsetOf(tap)); });
  }

  /// Asks for a constant weight to be packed ahead, in blocks of `width` along `axis` of groups x
  /// filters x channels x kernel. For any other, each team gets room to pack `packedAtOnce` floats.
  void arrangeWeight(int64_t axis, int64_t width, int64_t packedAtOnce) {
    biasAt = isPacked ? 0 : packedAtOnce;
    teamScratch = TeamScratch(biasAt + (biasStep == 1 ? 0 : groups * filters));
    scratchBytes = teams * teamScratch.bytes;
    if (!isPacked)
      return;
    Packing packing{weight.shape, {}, {axis}, {width}};
    packing.shape[0] = filters;
    packing.shape.insert(packing.shape.begin(), groups);
    Shape blocks = packing.shape, order = rowMajorOrder(blocks.size());
    blocks[axis] = ceilDiv(blocks[axis], width);
    std::rotate(order.begin() + 2, order.begin() + 3, order.end());
    for (int64_t stride : Layout::dense(weight.type, blocks, order).strides)
      packing.strides.push_back(stride * width);
    if (weight.packing != packing)
      repacking = packing;
  }

  /// Packs some of the filters, counted across groups, and some of their channels.
  void pack(const float *weights, Range someFilters, Range someChannels, float *packed,
            int64_t width) const {
    int64_t filterStep = weight.strides[0], channelStep = weight.strides[1];
    packFilters({weights + someFilters.begin * filterStep + someChannels.begin * channelStep,
                 someFilters.size(), filterStep, someChannels.size(), channelStep, tapOffsets},
                packed, width);
  }

  virtual void runTeam(int team, const float *input, const float *weights, const Epilogue &epilogue,
                       float *scratch) const = 0;

  /// The first is the largest.
  std::vector<Sweep> sweeps;
  Layout weight;
  /// `filters` and `channels` are those of one group.
  int64_t groups, filters, channels, taps;
  bool isPacked;
  int teams;

private:
  Activation activation;
  int64_t biasStep, biasAt = 0;
  Selection copyResidual;
  Shape tapOffsets;
  TeamScratch teamScratch;
};

class DirectLayer final : public FloatLayer {
public:
  DirectLayer(const Call &call, const LinearLayer &layer)
      : FloatLayer(call, layer), channelStep(asImages(layer, call.inputs[Data])->strides[1]),
        shape(tileShapeFor(blockWidthOf(weight, filters))),
        blocks(ceilDiv(filters, shape.columns)) {
    name = "simd:conv";
    constexpr int64_t panelFloats = 72 << 10, longestSum = 576, cacheLine = 16;
    int64_t longest = taps > 1 ? panelFloats / shape.columns : longestSum;
    int64_t most = std::clamp<int64_t>(longest / taps, 1, Panel::mostChannels);
    int64_t unit = most >= cacheLine ? cacheLine : 1, units = ceilDiv(channels, unit);
    panelChannels = std::min(ceilDiv(units, ceilDiv(units, most / unit)) * unit, channels);
    int64_t blockFloats = taps * panelChannels * shape.columns;
    panelBlocks = std::clamp<int64_t>(panelFloats / blockFloats, 1, blocks);
    arrangeWeight(1, shape.columns, panelBlocks * blockFloats);
    split = WorkSplit(teams, groups * blocks, taps * channels * shape.columns * sizeof(float),
                      sweeps[0].pixels(), groups * channels * sizeof(float));
  }

private:
  void runTeam(int team, const float *input, const float *weights, const Epilogue &epilogue,
               float *scratch) const override {
    // A piece is long enough to repay the packing, and stays in the cache while the panels pass.
    constexpr int64_t piecePixels = 2048;
    int64_t pieces = ceilDiv(sweeps[0].pixels(), split.pixelTeams * piecePixels);
    Range ownBlocks = split.blocksOf(team, groups * blocks);
    for (int64_t piece = 0; piece < pieces; ++piece)
      for (int64_t block = ownBlocks.begin, end = 0; block < ownBlocks.end; block = end) {
        int64_t group = block / blocks, filter = group * filters + block % blocks * shape.columns;
        end = std::min({block + panelBlocks, (group + 1) * blocks, ownBlocks.end});
        Range someFilters{filter,
                          std::min(filter + (end - block) * shape.columns, (group + 1) * filters)};
        forEachPart({0, channels}, panelChannels, [&](Range some) {
          Panel panel = isPacked ? findPanel(weights, {block, end}, someFilters, some)
                                 : packPanel(weights, someFilters, some, scratch);
          for (const Sweep &sweep : sweeps)
            convolve(sweep, split.pixelsOf(team, sweep.pixels()).share(piece, pieces),
                     input + (group * channels + some.begin) * channelStep, channelStep, panel,
                     epilogue.from(filter).ofPart(some.begin == 0, some.end == channels));
        });
      }
  }

  Panel findPanel(const float *weights, Range someBlocks, Range someFilters,
                  Range someChannels) const {
    int64_t tapStep = channels * shape.columns, blockStep = taps * tapStep;
    auto at = [&](int64_t block, int64_t channel) {
      return weights + block * blockStep + channel * shape.columns;
    };
    return {at(someBlocks.begin, someChannels.begin),
            shape,
            someFilters.size(),
            someChannels.size(),
            blockStep,
            tapStep,
            someChannels.end < channels ? at(someBlocks.begin, someChannels.end)
                                        : at(someBlocks.end, 0)};
  }

  Panel packPanel(const float *weights, Range someFilters, Range someChannels,
                  float *scratch) const {
    int64_t tapStep = someChannels.size() * shape.columns, blockStep = taps * tapStep;
    float *packed = scratch;
    forEachPart(someFilters, shape.columns, [&](Range block) {
      pack(weights, block, someChannels, std::exchange(packed, packed + blockStep), shape.columns);
    });
    return {scratch, shape, someFilters.size(), someChannels.size(), blockStep, tapStep};
  }

  int64_t channelStep;
  TileShape shape;
  /// `blocks` are those of one group.
  int64_t blocks, panelBlocks, panelChannels;
  WorkSplit split;
};

class DepthwiseLayer final : public FloatLayer {
public:
  DepthwiseLayer(const Call &call, const LinearLayer &layer)
      : FloatLayer(call, layer), width(alignUp(groups * sizeof(float)) / sizeof(float)) {
    name = "simd:depthwise_conv";
    arrangeWeight(0, width, taps * width);
  }

private:
  void runTeam(int team, const float *input, const float *weights, const Epilogue &epilogue,
               float *scratch) const override {
    if (!isPacked)
      pack(std::exchange(weights, scratch), {0, groups}, {0, 1}, scratch, width);
    // The phases take turns on each piece, so that its input is fetched once.
    int64_t pieces = sweeps.size() > 1 ? ceilDiv(sweeps[0].rows(), teams) : 1;
    for (int64_t piece = team * pieces; piece < (team + 1) * pieces; ++piece)
      for (const Sweep &sweep : sweeps)
        convolveDepthwise(sweep, Range{0, sweep.rows()}.share(piece, teams * pieces), groups, input,
                          {weights, width}, epilogue);
  }

  int64_t width;
};

} // namespace

Selection selectFloatLayer(const Call &call, const LinearLayer &layer) {
  std::optional<Layout> input = asImages(layer, call.inputs[Data]),
                        output = asImages(layer, call.outputs[0]);
  if (layer.isInteger || !input || !output || !hasAdjacentChannels(*output))
    return nullptr;
  if (isDepthwise(layer.groups, *input, *output))
    return std::make_unique<DepthwiseLayer>(call, layer);
  return std::make_unique<DirectLayer>(call, layer);
}

} // namespace nncc::cpu
