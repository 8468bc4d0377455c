// 3x3 convolutions by Winograd's method. The weights are transformed on each run, a cache-sized
// part at a time: stored transformed, they would be four times as large, and slower to fetch.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/backends/cpu/conv/Weights.h"
#include "runtime/backends/cpu/conv/Winograd.h"

namespace nncc::cpu {
namespace {

using namespace conv;
using enum LinearLayer::Input;
using enum Sweep::AxisName;
using winograd::patchSize, winograd::points;

/// An odd number of cache lines, so that rows this far apart spread over the cache's sets.
int64_t spaced(int64_t floats) {
  constexpr int64_t line = alignment / sizeof(float);
  return (ceilDiv(floats, line) | 1) * line;
}

class WinogradLayer final : public Implementation {
public:
  WinogradLayer(const Call &call, const LinearLayer &layer)
      : sweep(Sweep::of(layer.window, call.inputs[Data], call.outputs[0])),
        finish(Finish::of(call, layer)), activation(layer.activation),
        weightType(call.inputs[Weight].type), channels(call.inputs[Data].shape[1]),
        filters(call.outputs[0].shape[1]),
        blockWidth(blockWidthOf(call.inputs[Weight], std::min(filters, widestBlock))),
        blocks(ceilDiv(filters, blockWidth)), down(ceilDiv(sweep.axes[Height].outputs, patchSize)),
        across(ceilDiv(sweep.axes[Width].outputs, patchSize)),
        patches(sweep.axes[Batch].outputs * down * across) {
    name = "simd:winograd";
    shareWork();
    int64_t tapStep = blockWidth, channelStep = winograd::taps * tapStep;
    Packing packing{{filters, channels, winograd::taps},
                    {channels * channelStep, channelStep, tapStep},
                    {0},
                    {blockWidth}};
    repacking = repackingTo(packing, call);
  }

  void run(const Buffers &buffers) const override {
    const Finish bound = finish.boundTo(buffers);
    runTeams(split.teams(), [&](int team) {
      Range all = split.pixelsOf(team, patches), own = split.blocksOf(team, blocks);
      for (int64_t piece = 0, pieces = own.size() > 0 ? ceilDiv(all.size(), piecePatches) : 0;
           piece < pieces; ++piece)
        runPiece(buffers, bound, all.share(piece, pieces), own, scratch.of(team, buffers.scratch));
    });
  }

private:
  static constexpr int64_t widestBlock = 32, mostPatches = 64;

  void shareWork() {
    // Transforming a weight costs about what fetching its 36 points would.
    int teams = teamsFor(static_cast<double>(patches) * points * channels * filters,
                         winograd::taps * channels * filters);
    int64_t patchBytes = points * channels * sizeof(float);
    split = WorkSplit(teams, blocks, patchBytes * blockWidth, patches, patchBytes);
    // Longer sums spare passes over those of many patches, and shorter ones keep weights in the
    // cache.
    constexpr int64_t manyPatches = 48;
    int64_t mostChannels = patches >= manyPatches ? 128 : 64;
    partChannels = ceilDiv(channels, ceilDiv(channels, mostChannels));
    patchStep = spaced(channels);
    weightStep = spaced(partChannels * blockWidth);
    piecePatches = std::min(ceilDiv(patches, split.pixelTeams), mostPatches);
    inputStep = spaced(piecePatches * patchStep);
    sumStep = spaced(piecePatches * blockWidth);
    for (int64_t patch = 0; patch < piecePatches; ++patch)
      rows.push_back({patch * patchStep * Product::wordBytes, patch * blockWidth});
    const int64_t widened =
        isNarrowFloat(weightType) ? partChannels * winograd::taps * blockWidth : 0;
    scratch = TeamScratch(points * (inputStep + weightStep + sumStep) + widened);
    scratchBytes = teams * scratch.bytes;
  }

  /// Calls `visitor(image, patch, number)`, where the last counts from the first of `some`.
  void forEachPatch(Range some, auto visitor) const {
    for (int64_t patch = some.begin; patch < some.end; ++patch)
      visitor(patch / across / down,
              winograd::Patch{sweep.axes[Height], sweep.axes[Width],
                              patch / across % down * patchSize, patch % across * patchSize},
              patch - some.begin);
  }

  void runPiece(const Buffers &buffers, const Finish &bound, Range some, Range own,
                float *inputs) const {
    float *weights = inputs + points * inputStep, *sums = weights + points * weightStep;
    const Axis &batch = sweep.axes[Batch];
    forEachPatch(some, [&](int64_t image, const winograd::Patch &patch, int64_t number) {
      winograd::transformInput(patch, buffers.input(Data) + image * batch.inputStep, channels,
                               {inputs + number * patchStep, inputStep});
    });
    for (int64_t block = own.begin; block < own.end; ++block) {
      forEachPart({0, channels}, partChannels, [&](Range part) {
        const int64_t channelStep = winograd::taps * blockWidth,
                      first = (block * channels + part.begin) * channelStep,
                      count = part.size() * channelStep;
        float *widened = sums + points * sumStep;
        if (isNarrowFloat(weightType))
          widenWeights(widened, weightType, buffers.inputs[Weight], first, count);
        winograd::transformWeights(isNarrowFloat(weightType) ? widened
                                                             : buffers.input(Weight) + first,
                                   part.size(), blockWidth, {weights, weightStep});
        multiplyPoints(inputs, weights, sums, some.size(), part,
                       buffers.input<std::byte>(Weight) + (first + count) * sizeOf(weightType));
      });
      Range someFilters{block * blockWidth, std::min((block + 1) * blockWidth, filters)};
      forEachPatch(some, [&](int64_t image, const winograd::Patch &patch, int64_t number) {
        winograd::transformOutput(patch, {sums + number * blockWidth, sumStep}, someFilters,
                                  image * batch.outputStep, bound);
        if (activation.needsPass())
          activate(buffers.output() + image * batch.outputStep, patch, someFilters);
      });
    }
  }

  /// Each point's product also fetches a share of the weights that are `upcoming`.
  void multiplyPoints(const float *inputs, const float *weights, float *sums, int64_t count,
                      Range part, const std::byte *upcoming) const {
    size_t fetched = partChannels * winograd::taps * blockWidth / points * sizeOf(weightType);
    for (int64_t point = 0; point < points; ++point)
      multiplyFloats(
          {.input = reinterpret_cast<const std::byte *>(inputs + point * inputStep + part.begin),
           .rows = std::span(rows).first(count),
           .depth = part.size(),
           .weights = reinterpret_cast<const std::byte *>(weights + point * weightStep),
           .blockWidth = blockWidth,
           .filters = {0, blockWidth},
           .upcoming = {upcoming + point * fetched, fetched},
           .place = point * sumStep,
           .finish = Finish::ofSums(sums, part.begin > 0 ? sums : nullptr)});
  }

  void activate(float *image, const winograd::Patch &patch, Range someFilters) const {
    for (int64_t row = patch.row; row < std::min(patch.row + patchSize, patch.height.outputs);
         ++row)
      activation.applyToRows(image + (row * patch.width.outputs + patch.column) * filters,
                             std::min(patchSize, patch.width.outputs - patch.column), filters,
                             someFilters);
  }

  Sweep sweep;
  Finish finish;
  Activation activation;
  ElementType weightType;
  int64_t channels, filters, blockWidth, blocks;
  /// Patches in an image's height and width, and in all.
  int64_t down, across, patches;
  WorkSplit split;
  int64_t piecePatches = 0, partChannels = 0;
  /// In floats. All but the first go from one point to the next.
  int64_t patchStep = 0, inputStep = 0, weightStep = 0, sumStep = 0;
  /// A piece's patches, at any one point.
  std::vector<Product::Row> rows;
  TeamScratch scratch;
};

} // namespace

Selection selectWinogradLayer(const Call &call, const LinearLayer &layer) {
  if (!call.has("winograd") || !layer.suitsWinograd() || !hasAdjacentChannels(call.inputs[Data]) ||
      !call.outputs[0].isChannelsLast() || !isPackable(call) || !Finish::suits(call, layer))
    return nullptr;
  return std::make_unique<WinogradLayer>(call, layer);
}

} // namespace nncc::cpu
