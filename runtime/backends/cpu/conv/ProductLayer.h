#pragma once

#include "runtime/backends/Backend.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/backends/cpu/conv/Windows.h"

namespace nncc::cpu::conv {

/// Any layer with a weight as products, in float or int8. Each team takes its pixels a stretch at a
/// time, decodes one panel of the weight after another, and passes the stretch through each in
/// pieces that stay in the cache.
class ProductLayer final : public Implementation {
public:
  /// `input` and `output` are the call's, as images. The output's channels lie together.
  ProductLayer(const Call &call, const LinearLayer &layer, const Layout &input,
               const Layout &output);

  void run(const Buffers &buffers) const override;
  /// The same, with the caller's own finish.
  void multiply(const void *input, const void *weights, const Finish &bound, void *scratch) const;

private:
  struct Share;
  struct Part;

  void runShare(const Share &share) const;
  void runPanel(const Share &share, const Part &part, int64_t stretch) const;
  void runBlock(const Part &part, int64_t block, const Windows &windows, const Piece &piece) const;
  void activate(float *output, std::span<const Product::Row> rows, Range filters) const;

  BlockedWeight weight;
  std::unique_ptr<WeightDecoder> decoder;
  Finish finish;
  Activation activation;
  int narrowTerms;
  /// One, unless it is transposed. The first is the largest.
  std::vector<Windows> phases;
  /// How many wait for the activation until all phases are done, since each leaves short runs.
  int64_t interleavedResults = 0;
  WorkSplit split;
  /// Of each team.
  int64_t stretches = 1, stagedBytes = 0;
};

} // namespace nncc::cpu::conv
