#include "runtime/backends/cpu/conv/Direct.h"

#include "runtime/backends/cpu/Dispatch.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Direct.cpp"
#include <hwy/foreach_target.h>

#include "runtime/backends/cpu/conv/Lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

using enum Sweep::AxisName;

/// Runs the pixels of a sweep through a panel, one tile of them at a time.
class Convolver {
public:
  Convolver(const Sweep &sweep, const float *input, int64_t channelStep, const Panel &panel,
            const Epilogue &epilogue)
      : sweep(sweep), input(input), channelStep(channelStep), panel(panel), epilogue(epilogue),
        width(sweep.axes[Width]),
        tapsLieTogether(channelStep == 1 && width.dilation * width.inputStep == panel.channels &&
                        width.tapStep * panel.tapStep == panel.channels * panel.shape.columns &&
                        Range{1, Panel::mostChannels}.contains(width.taps * panel.channels)) {
    for (int64_t r = 0; r < Tile::mostRows; ++r) {
      int64_t pixel = std::min(r, panel.shape.rows - 1);
      cornerSteps[r] = pixel * width.stride;
      addressSteps[r] = pixel * width.stride * width.inputStep * sizeof(float);
      placeSteps[r] = pixel * width.outputStep;
    }
  }

  void run(Range pixels) {
    Sweep::Position position = sweep.positionOf(pixels.begin);
    for (int64_t left = pixels.size(); left > 0; left -= rows, ++tilesDone) {
      rows = std::min(left, panel.shape.rows);
      bool isInOneRow = rows == panel.shape.rows && position[Width] + rows <= width.outputs;
      // Where no padding parts them, the taps along a row make one long segment.
      bool joinsTaps = tapsLieTogether && isInOneRow && width.source(position[Width], 0) >= 0 &&
                       width.source(position[Width] + rows - 1, width.taps - 1) < width.inputs;
      depth = joinsTaps ? width.taps * panel.channels : channelStep == 1 ? panel.channels : 1;
      isInOneRow ? placeAlongRow(position) : placeEach(position);
      sweep.advance(position);
      isFirst = true;
      for (int64_t z = 0; z < sweep.axes[Depth].taps; ++z)
        for (int64_t y = 0; y < sweep.axes[Height].taps; ++y)
          for (int64_t x = 0; x < (joinsTaps ? 1 : width.taps); ++x)
            addTap({0, z, y, x});
      multiplySegments(/*isLast=*/true);
    }
  }

private:
  using AxisName = Sweep::AxisName;
  using Words = std::array<uint64_t, Tile::mostRows>;

  static constexpr hn::CappedTag<uint64_t, Tile::mostRows> words{};

  HWY_INLINE uint64_t addressOf(const Sweep::Position &position) const {
    int64_t offset = 0;
    UNROLLED for (AxisName axis : {Batch, Depth, Height, Width}) offset +=
        sweep.axes[axis].source(position[axis], 0) * sweep.axes[axis].inputStep;
    return reinterpret_cast<uintptr_t>(input) + offset * sizeof(float);
  }

  // These two place the tile's windows, and move `position` from its first pixel to its last.
  // Spare rows repeat the last.
  void placeEach(Sweep::Position &position) {
    for (int64_t r = 0; r < Tile::mostRows; ++r) {
      if (r > 0 && r < rows)
        sweep.advance(position);
      UNROLLED for (AxisName axis : {Depth, Height, Width}) corners[axis][r] =
          sweep.axes[axis].source(position[axis], 0);
      addresses[r] = addressOf(position);
      places[r] = sweep.outputOffset(position);
    }
  }

  HWY_INLINE void placeAlongRow(Sweep::Position &position) {
    auto fill = [](uint64_t *to, uint64_t first, const Words &steps) HWY_ATTR {
      for (size_t r = 0; r < Tile::mostRows; r += hn::MaxLanes(words))
        hn::StoreU(hn::Set(words, first) + hn::LoadU(words, &steps[r]), words, to + r);
    };
    UNROLLED for (AxisName axis : {Depth, Height, Width})
        fill(corners[axis].data(), sweep.axes[axis].source(position[axis], 0),
             axis == Width ? cornerSteps : Words{});
    fill(addresses.data(), addressOf(position), addressSteps);
    fill(reinterpret_cast<uint64_t *>(places.data()), sweep.outputOffset(position), placeSteps);
    position[Width] += rows - 1;
  }

  /// A pixel for which `tap` lies in the padding reads zeros. If all do, the tap is left out.
  HWY_INLINE void addTap(const Sweep::Position &tap) {
    static constexpr float zeros[Panel::mostChannels] = {};
    int64_t offset = 0, number = sweep.firstTap;
    UNROLLED for (AxisName axis : {Depth, Height, Width}) {
      offset += tap[axis] * sweep.axes[axis].dilation * sweep.axes[axis].inputStep;
      number += tap[axis] * sweep.axes[axis].tapStep;
    }
    // Channels that do not lie together take a segment each.
    for (int64_t channel = 0; channel < panel.channels; channel += depth, offset += channelStep) {
      if (segmentCount == segments.size())
        multiplySegments(/*isLast=*/false);
      Tile::Segment &segment = segments[segmentCount];
      bool isRead = false;
      for (size_t r = 0; r < Tile::mostRows; r += hn::MaxLanes(words)) {
        auto isWithin = [&](AxisName axis) HWY_ATTR {
          return hn::LoadU(words, &corners[axis][r]) +
                     hn::Set(words, tap[axis] * sweep.axes[axis].dilation) <
                 hn::Set(words, sweep.axes[axis].inputs);
        };
        auto isInside = hn::And(hn::And(isWithin(Depth), isWithin(Height)), isWithin(Width));
        auto address = hn::LoadU(words, &addresses[r]) + hn::Set(words, offset * sizeof(float));
        auto pointers =
            hn::IfThenElse(isInside, address, hn::Set(words, reinterpret_cast<uintptr_t>(zeros)));
        std::memcpy(static_cast<void *>(&segment.rows[r]), &pointers, sizeof(pointers));
        isRead |= !hn::AllFalse(words, isInside);
      }
      segment.weightOffset = number * panel.tapStep + channel * panel.shape.columns;
      segmentCount += isRead;
    }
  }

  void multiplySegments(bool isLast) {
    // Each of the first few tiles fetches a slice of the upcoming panel. The others fetch what a
    // later tile reads, which is exact for a window of one tap.
    constexpr int64_t tilesAhead = 4;
    int64_t fetched = tilesDone * Tile::prefetchStep;
    bool fetchesPanel = panel.upcoming && fetched < panel.shape.columns;
    const float *laterInput =
        sweep.taps() == 1 && segmentCount > 0
            ? segments[0].rows[0] + tilesAhead * rows * width.stride * width.inputStep
            : panel.weights;
    Epilogue part = epilogue.ofPart(std::exchange(isFirst, false), isLast);
    for (int64_t filter = 0, at = 0; filter < panel.filters;
         filter += panel.shape.columns, at += panel.blockStep)
      conv::multiply({.rows = rows,
                      .columns = std::min(panel.shape.columns, panel.filters - filter),
                      .depth = depth,
                      .segments = {segments.data(), segmentCount},
                      .inputStep = 1,
                      .weights = panel.weights + at,
                      .weightStep = panel.shape.columns,
                      .upcoming = fetchesPanel ? panel.upcoming + fetched * depth + at : laterInput,
                      .places = places.data(),
                      .epilogue = part.from(filter)});
    segmentCount = 0;
  }

  const Sweep &sweep;
  const float *input;
  int64_t channelStep;
  const Panel &panel;
  const Epilogue &epilogue;
  const Axis &width;
  bool tapsLieTogether;
  /// How the pixels of a tile that lies in one row differ from its first.
  Words cornerSteps, addressSteps, placeSteps;
  int64_t tilesDone = 0;

  // Of the current tile. A window's corner may be negative, and then wraps around.
  int64_t rows = 0, depth = 0;
  std::array<Words, 4> corners;
  Words addresses;
  std::array<int64_t, Tile::mostRows> places;
  std::array<Tile::Segment, 64> segments;
  size_t segmentCount = 0;
  bool isFirst = true;
};

void convolve(const Sweep &sweep, Range pixels, const float *input, int64_t channelStep,
              const Panel &panel, const Epilogue &epilogue) {
  Convolver(sweep, input, channelStep, panel, epilogue).run(pixels);
}

} // namespace nncc::cpu::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nncc::cpu::conv {

void convolve(const Sweep &sweep, Range pixels, const float *input, int64_t channelStep,
              const Panel &panel, const Epilogue &epilogue) {
  DISPATCH(convolve, sweep, pixels, input, channelStep, panel, epilogue);
}

} // namespace nncc::cpu::conv
#endif
