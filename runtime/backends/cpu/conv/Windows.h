#pragma once

#include "runtime/backends/cpu/conv/Stage.h"
#include "runtime/backends/cpu/conv/Weights.h"

namespace nncc::cpu::conv {

/// A box of pixels whose windows have the same taps outside the padding. Products skip the others.
struct Zone {
  /// By `Sweep::AxisName`.
  std::array<Range, 4> pixels;
  std::vector<Product::Segment> segments;
  /// How many neighbouring taps a segment runs over.
  int64_t tapsTogether = 1;
  /// Where a window at position 0 would start to read, in bytes.
  int64_t firstInput = 0;
};

/// Some pixels as the rows of products, sorted by zone.
struct Piece {
  static constexpr int64_t mostPixels = 480, mostZones = 64;

  struct Run {
    const Zone *zone;
    std::span<const Product::Row> rows;
  };
  std::span<const Product::Row> rows() const { return {rowStorage.data(), rowCount}; }
  std::span<const Run> runs() const { return {runStorage.data(), runCount}; }

  const std::byte *input;
  size_t rowCount, runCount;
  std::array<Product::Row, mostPixels> rowStorage;
  std::array<Run, mostZones> runStorage;
};

/// One sweep's windows as a `Product` reads them: in the input, or in a padded copy of a few rows.
class Windows {
public:
  /// Products will read `panelWords` at a time. About `pieceBytes` of the input should be in use.
  Windows(const Sweep &sweep, const LinearLayer &layer, const Layout &input,
          const BlockedWeight &weight, int64_t panelWords, int64_t pieceBytes);

  /// Cuts `pixels` into ranges that `open` takes.
  void forEachPiece(Range pixels, auto visitor) const {
    forEachImage(pixels, pixelsTogether, [&](int64_t number, Range own) {
      const Range all{number * pixelsTogether + own.begin, number * pixelsTogether + own.end};
      for (int64_t piece = 0, pieces = ceilDiv(all.size(), piecePixels); piece < pieces; ++piece)
        visitor(all.share(piece, pieces));
    });
  }
  /// The piece's input starts at the first of `words`.
  void open(const std::byte *input, Range pixels, Range words, std::byte *staged,
            Piece &piece) const;

  Sweep sweep;
  /// In bytes: from one channel to the next, and from one term of a segment to the next.
  int64_t channelStep = 0, depthStep = 0;
  /// The most pixels to open at once, and the scratch that this takes.
  int64_t piecePixels = 0, stagedBytes = 0;

private:
  /// Along one axis, the outputs whose windows have the same taps outside the padding.
  struct Stretch {
    Range outputs, taps;
  };
  static std::vector<Stretch> stretchesOf(const Axis &axis);

  void readDirectly();
  void readStaged(const Layout &input, const BlockedWeight &weight, uint8_t padByte);
  void addZone(std::array<Stretch, 3> stretches, const BlockedWeight &weight, bool joinsTaps);
  /// Returns the position of the copy's first window.
  Sweep::Position writeStage(const std::byte *input, Range pixels, const Stage &copier,
                             std::byte *staged) const;
  void addRows(const Zone &zone, Range pixels, const Sweep::Position &origin, Piece &piece) const;

  /// `elementBytes` is the input's own.
  int64_t elementBytes, channelsEachWord, planeBytes = 0;
  /// No piece crosses a multiple of this.
  int64_t pixelsTogether = 0;
  /// In bytes, along each axis: from one window to the next, and from one tap to the next.
  std::array<int64_t, 4> windowSteps{}, tapSteps{};
  std::vector<Zone> zones;
  std::optional<Stage> stage;
  /// If the stage holds only one panel's channels: their distance in the input, in bytes.
  std::optional<int64_t> sourceChannelStep;
};

} // namespace nncc::cpu::conv
