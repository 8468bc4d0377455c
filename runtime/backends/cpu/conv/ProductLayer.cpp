// Layers with a constant weight as plain matrix products: every kind in int8, and in float the
// convolutions and dense layers that `FloatLayer` has no advantage on.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Pack.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/backends/cpu/conv/Windows.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace {

using namespace conv;
using enum LinearLayer::Input;
using enum Sweep::AxisName;

class ProductLayer final : public Implementation {
public:
  ProductLayer(const Call &call, const LinearLayer &layer, const Layout &input,
               const Layout &output)
      : weight(call, layer, input), finish(Finish::of(call, layer)), activation(layer.activation),
        blocks(weight.groups * weight.blocks), isTransposed(layer.kind == LinearLayer::Transposed),
        hasNarrowWeights(call.has("narrow_weight")) {
    name = layer.isInteger ? "simd:int8_product" : "simd:product";
    // A piece's input stays in the cache while the blocks pass over it, and is long enough to repay
    // fetching them.
    constexpr int64_t leastBytes = 24 << 10, mostBytes = 256 << 10;
    const int64_t weightBytes = blocks * weight.blockBytes;
    for (const Sweep &sweep : Sweep::allOf(layer, input, output)) {
      phases.emplace_back(sweep, layer, input, weight,
                          std::clamp(weightBytes, leastBytes, mostBytes));
      stagedBytes = std::max(stagedBytes, phases.back().stagedBytes);
    }
    int teams = teamsFor(inferResults(call).products / (layer.isInteger ? 4 : 1),
                         weightBytes / Product::wordBytes);
    split = WorkSplit(teams, blocks, weight.blockBytes, phases[0].sweep.pixels(),
                      weight.groups * weight.words * Product::wordBytes);
    scratchBytes = split.teams() * stagedBytes;
    if (call.inputs[Weight].packing != weight.packing())
      repacking = weight.packing();
  }

  void run(const Buffers &buffers) const override {
    const Finish bound = finish.boundTo(buffers);
    runTeams(split.teams(), [&](int team) {
      Share share{buffers, bound, split.blocksOf(team, blocks),
                  static_cast<std::byte *>(buffers.scratch) + team * stagedBytes};
      for (const Windows &windows : phases)
        runPixels(share, windows, split.pixelsOf(team, windows.sweep.pixels()));
    });
  }

private:
  /// What one team works with.
  struct Share {
    const Buffers &buffers;
    const Finish &finish;
    Range blocks;
    std::byte *staged;
  };

  void runPixels(const Share &share, const Windows &windows, Range pixels) const {
    if (share.blocks.size() == 0 || pixels.size() == 0)
      return;
    const auto &[batch, depth, height, width] = windows.sweep.axes;
    forEachImage(pixels, height.outputs * width.outputs, [&](int64_t plane, Range some) {
      Sweep::Position start = {plane / depth.outputs, plane % depth.outputs, 0, 0};
      for (int64_t piece = 0, pieces = ceilDiv(some.size(), windows.piecePixels); piece < pieces;
           ++piece)
        runPiece(share, windows, start, some.share(piece, pieces));
    });
  }

  /// `pixels` lie in one plane of results.
  void runPiece(const Share &share, const Windows &windows, const Sweep::Position &plane,
                Range pixels) const {
    const auto &[batch, depth, height, width] = windows.sweep.axes;
    const Range rows{pixels.begin / width.outputs, ceilDiv(pixels.end, width.outputs)};
    const std::byte *input =
        windows.open(share.buffers.input<std::byte>(Data), plane, rows, share.staged);
    auto multiplyFrom = [&](int64_t block, int64_t row, int64_t column, int64_t count) {
      const std::byte *weights = share.buffers.input<std::byte>(Weight) + block * weight.blockBytes;
      (weight.elementBytes == 1 ? multiplyBytes : multiplyFloats)(
          {.input = input + (row - rows.begin) * windows.rowStep + column * windows.pixelStep +
                    block / weight.blocks * weight.channels,
           .pixels = count,
           .pixelStep = windows.pixelStep,
           .width = width.outputs,
           .column = column,
           .rowStep = windows.rowStep,
           .segments = windows.segments,
           .depth = windows.depth,
           .weights = weights,
           .blockWidth = weight.blockWidth,
           .filters = filtersOf(block),
           .upcoming = {weights + weight.blockBytes, static_cast<size_t>(weight.blockBytes)},
           .place = windows.sweep.outputOffset({plane[Batch], plane[Depth], row, column}),
           .placeStep = isTransposed ? width.outputStep : weight.groups * weight.filters,
           .finish = share.finish,
           .hasNarrowWeights = hasNarrowWeights});
    };
    const int64_t firstColumn = pixels.begin % width.outputs;
    for (int64_t block = share.blocks.begin; block < share.blocks.end; ++block) {
      // A phase's results lie evenly apart only within a row.
      if (isTransposed)
        forEachImage(pixels, width.outputs, [&](int64_t row, Range columns) {
          multiplyFrom(block, row, columns.begin, columns.size());
        });
      else
        multiplyFrom(block, rows.begin, firstColumn, pixels.size());
    }
    if (activation.needsPass())
      activation.applyToRows(
          share.buffers.output() +
              windows.sweep.outputOffset({plane[Batch], plane[Depth], rows.begin, firstColumn}),
          pixels.size(), weight.filters,
          {filtersOf(share.blocks.begin).begin, filtersOf(share.blocks.end - 1).end});
  }

  Range filtersOf(int64_t block) const {
    int64_t first = block / weight.blocks * weight.filters,
            begin = first + block % weight.blocks * weight.blockWidth;
    return {begin, std::min(begin + weight.blockWidth, first + weight.filters)};
  }

  BlockedWeight weight;
  Finish finish;
  Activation activation;
  /// Of all groups.
  int64_t blocks;
  bool isTransposed, hasNarrowWeights;
  /// One, unless it is transposed. The first is the largest.
  std::vector<Windows> phases;
  WorkSplit split;
  int64_t stagedBytes = 0;
};

} // namespace

Selection selectProductLayer(const Call &call, const LinearLayer &layer) {
  std::optional<Layout> input = asImages(layer, call.inputs[Data]),
                        output = asImages(layer, call.outputs[0]);
  bool isPlain =
      layer.groups == 1 && layer.kind != LinearLayer::Transposed && layer.window.rank() <= 2;
  if (!input || !output || !output->isChannelsLast() || !(layer.isInteger || isPlain) ||
      !isPackable(call) || !Finish::suits(call, layer))
    return nullptr;
  return std::make_unique<ProductLayer>(call, layer, *input, *output);
}

} // namespace nncc::cpu
