#include "runtime/backends/cpu/conv/ProductLayer.h"

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Pack.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Narrow.h"

namespace nncc::cpu {
namespace conv {

using enum LinearLayer::Input;

/// What one team works with.
struct ProductLayer::Share {
  int team;
  const std::byte *input, *weights;
  const Finish &finish;
  std::byte *decoded, *staged;
};

/// One panel, and what becomes of its sums.
struct ProductLayer::Part {
  Range blocks, words;
  Panel panel;
  Finish finish;
};

ProductLayer::ProductLayer(const Call &call, const LinearLayer &layer, const Layout &input,
                           const Layout &output)
    : weight(call, layer, input), finish(Finish::of(call, layer)), activation(layer.activation),
      narrowTerms(narrowTermsOf(call)) {
  name = layer.isInteger ? "simd:int8_product" : "simd:product";
  if (isPackable(call)) {
    decoder = readPacked(weight, call.inputs[Weight].type);
    repacking = repackingTo(weight.packing(), call);
  } else {
    decoder = readStrided(weight, call.inputs[Weight]);
  }

  // A piece's input stays in the cache while the blocks pass over it, and is long enough to repay
  // fetching them.
  constexpr int64_t leastBytes = 24 << 10, mostBytes = 256 << 10;
  const int64_t weightBytes = weight.allBlocks() * weight.blockBytes();
  for (const Sweep &sweep : Sweep::allOf(layer, input, output)) {
    phases.emplace_back(sweep, layer, input, weight, decoder->panelWords,
                        std::clamp(weightBytes, leastBytes, mostBytes));
    stagedBytes = std::max(stagedBytes, phases.back().stagedBytes);
  }

  if (activation.needsPass() && phases.size() > 1 && output.isDense())
    interleavedResults = output.elements();

  const int64_t pixels = phases[0].sweep.pixels();
  const int teams = teamsFor(inferResults(call).products / (layer.isInteger ? 4 : 1),
                             weightBytes / Product::wordBytes);
  split = WorkSplit(teams, weight.allBlocks(), weight.blockBytes(), pixels,
                    weight.groups * weight.words * Product::wordBytes);
  scratchBytes = teams * (decoder->scratchBytes + stagedBytes);

  // A stretch must be long to repay decoding. Otherwise it need only stay in the cache while
  // several parts of a sum, or several phases, come back to it.
  constexpr int64_t repaysDecoding = 2048;
  if (decoder->scratchBytes > 0)
    stretches = ceilDiv(pixels, split.pixelTeams * repaysDecoding);
  else if (decoder->panelWords < weight.words || phases.size() > 1)
    stretches = ceilDiv(pixels, split.pixelTeams * phases[0].piecePixels);
}

void ProductLayer::run(const Buffers &buffers) const {
  multiply(buffers.inputs[Data], buffers.inputs[Weight], finish.boundTo(buffers), buffers.scratch);
}

void ProductLayer::multiply(const void *input, const void *weights, const Finish &bound,
                            void *scratch) const {
  runTeams(split.teams(), [&](int team) {
    std::byte *own =
        static_cast<std::byte *>(scratch) + team * (decoder->scratchBytes + stagedBytes);
    runShare({team, static_cast<const std::byte *>(input), static_cast<const std::byte *>(weights),
              bound, own, own + decoder->scratchBytes});
  });
  if (interleavedResults > 0)
    parallelFor(interleavedResults, 1, [&](int64_t begin, int64_t end) {
      activation.applyTo(static_cast<float *>(bound.output) + begin, end - begin);
    });
}

void ProductLayer::runShare(const Share &share) const {
  for (int64_t stretch = 0; stretch < stretches; ++stretch)
    forEachPart(
        split.blocksOf(share.team, weight.allBlocks()), decoder->panelBlocks, [&](Range blocks) {
          forEachPart({0, weight.words}, decoder->panelWords, [&](Range words) {
            const Part part{blocks, words,
                            decoder->decode(share.weights, blocks, words, share.decoded),
                            share.finish.ofPart(words.begin == 0, words.end == weight.words)};
            runPanel(share, part, stretch);
          });
        });
}

void ProductLayer::runPanel(const Share &share, const Part &part, int64_t stretch) const {
  const Range filters{weight.filtersOf(part.blocks.begin).begin,
                      weight.filtersOf(part.blocks.end - 1).end};
  Piece piece;
  for (const Windows &windows : phases) {
    const Range pixels =
        split.pixelsOf(share.team, windows.sweep.pixels()).share(stretch, stretches);
    windows.forEachPiece(pixels, [&](Range some) {
      windows.open(share.input, some, part.words, share.staged, piece);
      for (int64_t block = part.blocks.begin; block < part.blocks.end; ++block)
        runBlock(part, block, windows, piece);
      if (activation.needsPass() && interleavedResults == 0 && part.words.end == weight.words)
        activate(static_cast<float *>(part.finish.output), piece.rows(), filters);
    });
  }
}

void ProductLayer::runBlock(const Part &part, int64_t block, const Windows &windows,
                            const Piece &piece) const {
  const std::byte *weights = part.panel.first + (block - part.blocks.begin) * part.panel.blockStep;
  const int64_t channel = block / weight.blocks * weight.channels;
  const int64_t wordsEachTap = weight.goesByPlanes ? 1 : part.words.size();
  const Piece::Run &longest =
      *std::ranges::max_element(piece.runs(), {}, [](Piece::Run run) { return run.rows.size(); });
  for (const Piece::Run &run : piece.runs()) {
    Product product{.input = piece.input + channel * windows.channelStep,
                    .rows = run.rows,
                    .segments = run.zone->segments,
                    .depth = run.zone->tapsTogether * wordsEachTap,
                    .depthStep = windows.depthStep,
                    .weights = weights,
                    .blockWidth = weight.blockWidth,
                    .tapStep = part.panel.tapStep,
                    .filters = weight.filtersOf(block),
                    .finish = part.finish,
                    .narrowTerms = narrowTerms};
    if (part.panel.isCold && &run == &longest)
      product.upcoming = {weights + part.panel.blockStep,
                          static_cast<size_t>(product.depth * weight.lineBytes())};
    if (weight.elementBytes == 1)
      multiplyBytes(product);
    else if (weight.isInBfloat())
      multiplyBfloats(product);
    else
      multiplyFloats(product);
  }
}

void ProductLayer::activate(float *output, std::span<const Product::Row> rows,
                            Range filters) const {
  auto isApart = [&](Product::Row row, Product::Row next) {
    return next.place != row.place + filters.size();
  };
  while (!rows.empty()) {
    size_t together =
        std::min<size_t>(std::ranges::adjacent_find(rows, isApart) - rows.begin() + 1, rows.size());
    activation.applyTo(output + rows[0].place + filters.begin, together * filters.size());
    rows = rows.subspan(together);
  }
}

} // namespace conv

Selection selectProductLayer(const Call &call, const LinearLayer &layer) {
  using namespace conv;
  std::optional<Layout> input = asImages(layer, call.inputs[Data]),
                        output = asImages(layer, call.outputs[0]);
  if (!input || !output || !hasAdjacentChannels(*output) || !Finish::suits(call, layer) ||
      (layer.isInteger && !isPackable(call)))
    return nullptr;
  return std::make_unique<ProductLayer>(call, layer, *input, *output);
}

} // namespace nncc::cpu
