// Convolutions and dense layers with a constant weight, in float or int8, as plain matrix products.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Pack.h"
#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Stage.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace {

using namespace conv;
using enum LinearLayer::Input;
using enum Sweep::AxisName;

/// Makes one long row of a sweep of single pixels that lie evenly apart.
Sweep flattened(Sweep sweep) {
  Axis &width = sweep.axes[Width];
  for (auto name : {Height, Batch}) {
    Axis &outer = sweep.axes[name];
    auto isPlain = [](const Axis &axis) {
      return axis.taps == 1 && axis.origin == 0 && axis.inputs == axis.outputs && axis.stride == 1;
    };
    if (!isPlain(width) || !isPlain(outer))
      break;
    if (width.inputs == 1)
      width.inputStep = outer.inputStep;
    else if (outer.inputs > 1 && outer.inputStep != width.inputs * width.inputStep)
      break;
    width.inputs = width.outputs *= outer.outputs;
    outer = {};
  }
  return sweep;
}

class ProductLayer final : public Implementation {
public:
  ProductLayer(const Call &call, const LinearLayer &layer, const Layout &input,
               const Layout &output)
      : sweep(Sweep::of(layer.window, input, output)), finish(Finish::of(call, layer)),
        activation(layer.activation), elementBytes(sizeOf(input.type)), filters(output.shape[1]),
        blockWidth(blockWidthOf(call.inputs[Weight], filters)),
        blocks(ceilDiv(filters, blockWidth)),
        words(ceilDiv(input.shape[1] * elementBytes, Product::wordBytes)),
        blockBytes(sweep.taps() * words * blockWidth * Product::wordBytes) {
    name = layer.isInteger ? "simd:int8_product" : "simd:product";
    if (layer.window.hasPadding() ||
        (layer.isInteger && (!hasAdjacentChannels(input) || input.shape[1] % Product::wordBytes)))
      stage.emplace(sweep, input, layer.padValue);
    else
      sweep = flattened(sweep);
    describeWindows(input);
    shareWork(inferResults(call).products / (layer.isInteger ? 4 : 1));
    askForPacking(call.inputs[Weight]);
  }

  void run(const Buffers &buffers) const override {
    const Finish bound = finish.boundTo(buffers);
    const int64_t each = height().outputs * width().outputs;
    runTeams(split.teams(), [&](int team) {
      Range pixels = split.pixelsOf(team, sweep.pixels()), own = split.blocksOf(team, blocks);
      auto *staged = static_cast<std::byte *>(buffers.scratch) + team * stagedBytes;
      if (own.size() > 0 && pixels.size() > 0)
        forEachImage(pixels, each, [&](int64_t image, Range some) {
          for (int64_t piece = 0, pieces = ceilDiv(some.size(), piecePixels); piece < pieces;
               ++piece)
            runPiece(buffers, bound, image, some.share(piece, pieces), own, staged);
        });
    });
  }

private:
  const Axis &height() const { return sweep.axes[Height]; }
  const Axis &width() const { return sweep.axes[Width]; }

  void describeWindows(const Layout &input) {
    pixelStep = stage ? stage->pixelStep : width().inputStep * elementBytes;
    rowStep = stage ? stage->rowStep : height().inputStep * elementBytes;
    int64_t channelStep = stage ? stage->channelStep : input.strides[1] * elementBytes;
    // Each segment is as long as the order in memory allows, and the weights follow that order.
    goesByPlanes = channelStep != elementBytes && words > 1;
    depth = goesByPlanes ? 1 : words;
    int64_t tapsTogether =
        width().dilation * pixelStep == depth * Product::wordBytes ? width().taps : 1;
    for (int64_t word = 0; word < words; word += depth)
      for (int64_t y = 0; y < height().taps; ++y)
        for (int64_t x = 0; x < width().taps; x += tapsTogether)
          segments.push_back(word * channelStep + y * height().dilation * rowStep +
                             x * width().dilation * pixelStep);
    depth *= tapsTogether;
  }

  void shareWork(double products) {
    int64_t pixelBytes = words * Product::wordBytes;
    split = WorkSplit(teamsFor(products, blocks * blockBytes / Product::wordBytes), blocks,
                      blockBytes, sweep.pixels(), pixelBytes);
    // A piece's input stays in the cache while the blocks pass over it, and is long enough to repay
    // fetching them.
    constexpr int64_t leastBytes = 24 << 10, mostBytes = 256 << 10;
    int64_t bytes = std::clamp(blocks * blockBytes, leastBytes, mostBytes);
    piecePixels = std::max<int64_t>(bytes / pixelBytes / width().stride / height().stride, 96);
    if (!stage)
      return;
    int64_t rows = std::min(ceilDiv(piecePixels - 1, width().outputs) + 1, height().outputs);
    stagedBytes = alignUp(sourceRows({0, rows}).size() * rowStep);
    scratchBytes = split.teams() * stagedBytes;
  }

  /// Blocks x taps x words x filters, with the channels of a word innermost. For planes, words come
  /// before taps.
  void askForPacking(const Layout &weight) {
    int64_t perWord = Product::wordBytes / elementBytes, wordStep = blockWidth * perWord;
    Packing packing{{filters, weight.shape[1], sweep.taps()},
                    {blockBytes / elementBytes, (goesByPlanes ? sweep.taps() : 1) * wordStep,
                     (goesByPlanes ? 1 : words) * wordStep},
                    {0, 1},
                    {blockWidth, perWord}};
    if (weight.packing != packing)
      repacking = packing;
  }

  Range sourceRows(Range rows) const {
    return {height().source(rows.begin, 0), height().source(rows.end - 1, height().taps - 1) + 1};
  }

  void runPiece(const Buffers &buffers, const Finish &bound, int64_t image, Range pixels, Range own,
                std::byte *staged) const {
    const int64_t columns = width().outputs, row = pixels.begin / columns,
                  column = pixels.begin % columns,
                  place = (image * height().outputs * columns + pixels.begin) * filters;
    const std::byte *input =
        buffers.input<std::byte>(Data) + image * sweep.axes[Batch].inputStep * elementBytes;
    if (stage)
      stage->write(input, sourceRows({row, ceilDiv(pixels.end, columns)}), staged);
    input = stage ? staged : input + row * height().stride * rowStep;
    for (int64_t block = own.begin; block < own.end; ++block) {
      const std::byte *weights = buffers.input<std::byte>(Weight) + block * blockBytes;
      (elementBytes == 1 ? multiplyBytes : multiplyFloats)(
          {.input = input + column * width().stride * pixelStep,
           .pixels = pixels.size(),
           .pixelStep = width().stride * pixelStep,
           .width = columns,
           .column = column,
           .rowStep = height().stride * rowStep,
           .segments = segments,
           .depth = depth,
           .weights = weights,
           .blockWidth = blockWidth,
           .filters = {block * blockWidth, std::min((block + 1) * blockWidth, filters)},
           .upcoming = {weights + blockBytes, static_cast<size_t>(blockBytes)},
           .place = place,
           .placeStep = filters,
           .finish = bound});
    }
    if (activation.needsPass())
      activation.applyToRows(buffers.output() + place, pixels.size(), filters,
                             {own.begin * blockWidth, std::min(own.end * blockWidth, filters)});
  }

  Sweep sweep;
  Finish finish;
  Activation activation;
  /// `words` are those of one pixel.
  int64_t elementBytes, filters, blockWidth, blocks, words, blockBytes;
  std::optional<Stage> stage;
  /// Of what the products read, in bytes.
  int64_t pixelStep = 0, rowStep = 0;
  bool goesByPlanes = false;
  Shape segments;
  int64_t depth = 0;
  WorkSplit split;
  int64_t piecePixels = 0, stagedBytes = 0;
};

} // namespace

Selection selectProductLayer(const Call &call, const LinearLayer &layer) {
  std::optional<Layout> input = asImages(layer, call.inputs[Data]),
                        output = asImages(layer, call.outputs[0]);
  bool isExact = !layer.isInteger || call.has("narrow_weight") || addsBytesExactly();
  if (!input || !output || !output->isChannelsLast() || !isExact || layer.groups > 1 ||
      layer.kind == LinearLayer::Transposed || layer.window.rank() > 2 || !isPackable(call) ||
      !Finish::suits(call, layer))
    return nullptr;
  return std::make_unique<ProductLayer>(call, layer, *input, *output);
}

} // namespace nncc::cpu
