#pragma once

#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Stage.h"

namespace nncc::cpu::conv {

/// How one group's filters are packed: blocks x taps x words x filters, with the channels of a word
/// innermost. For floats that lie in planes, words come before taps.
struct BlockedWeight {
  BlockedWeight(const Call &call, const LinearLayer &layer, const Layout &input);

  Packing packing() const;
  /// In bytes, from a block's start.
  int64_t offsetOf(int64_t tap, int64_t word) const {
    return (goesByPlanes ? word * taps + tap : tap * words + word) * blockWidth *
           Product::wordBytes;
  }

  /// `filters`, `channels`, `words` and `blocks` are those of one group.
  int64_t elementBytes, groups, filters, channels, taps, words, blockWidth, blocks, blockBytes;
  bool goesByPlanes;
};

/// One sweep's windows as a `Product` reads them: in the input, or in a padded copy of a few rows.
class Windows {
public:
  /// `pieceBytes` is about how much of the input should be in use at a time.
  Windows(const Sweep &sweep, const LinearLayer &layer, const Layout &input,
          const BlockedWeight &weight, int64_t pieceBytes);

  /// The first window of the first of some `rows`, in the plane of results at `position`.
  const std::byte *open(const std::byte *input, const Sweep::Position &position, Range rows,
                        std::byte *staged) const;

  Sweep sweep;
  /// From one window to the next, in bytes.
  int64_t pixelStep = 0, rowStep = 0;
  std::vector<Product::Segment> segments;
  int64_t depth = 0;
  /// The most pixels to open at once, and the scratch that this takes.
  int64_t piecePixels = 0, stagedBytes = 0;

private:
  /// In bytes, of what the products read.
  struct Steps {
    int64_t channel, column, row, tapInDepth;
  };
  Steps reserveStage(const BlockedWeight &weight);
  void findSegments(const BlockedWeight &weight, Steps steps);

  int64_t elementBytes, planeBytes = 0;
  std::optional<Stage> stage;
};

} // namespace nncc::cpu::conv
