#include "runtime/backends/cpu/conv/Direct.h"

#include "runtime/backends/cpu/Dispatch.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/conv/Direct.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nncc::cpu::conv::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using enum Sweep::AxisName;

/// Runs the pixels of a sweep through a panel, one tile of them at a time.
class Convolver {
public:
  Convolver(const Sweep &sweep, const float *input, int64_t channelStep, const Panel &panel,
            const Epilogue &epilogue)
      : sweep(sweep), input(input), channelStep(channelStep), panel(panel), epilogue(epilogue),
        depth(channelStep == 1 ? panel.channels : 1) {}

  void run(Range pixels) {
    Sweep::Position position = sweep.positionOf(pixels.begin);
    for (int64_t left = pixels.size(); left > 0; left -= rows, ++tilesDone) {
      rows = std::min(left, panel.shape.rows);
      placeWindows(position);
      isFirst = true;
      for (int64_t z = 0; z < sweep.axes[Depth].taps; ++z)
        for (int64_t y = 0; y < sweep.axes[Height].taps; ++y)
          for (int64_t x = 0; x < sweep.axes[Width].taps; ++x)
            addTap({0, z, y, x});
      multiplySegments(/*isLast=*/true);
    }
  }

private:
  using AxisName = Sweep::AxisName;
  using Words = std::array<uint64_t, Tile::mostRows>;

  /// Takes the tile's pixels from `position` on. Spare rows repeat the last.
  HWY_INLINE void placeWindows(Sweep::Position &position) {
    for (int64_t r = 0; r < Tile::mostRows; ++r) {
      if (r > 0 && r < rows)
        sweep.advance(position);
      int64_t offset = 0;
#pragma GCC unroll 4
      for (AxisName axis : {Batch, Depth, Height, Width}) {
        int64_t corner = sweep.axes[axis].source(position[axis], 0);
        corners[axis][r] = corner;
        offset += corner * sweep.axes[axis].inputStep;
      }
      addresses[r] = reinterpret_cast<uintptr_t>(input) + offset * sizeof(float);
      places[r] = sweep.outputOffset(position);
    }
    sweep.advance(position);
  }

  /// A pixel for which `tap` lies in the padding reads zeros. If all do, the tap is left out.
  HWY_INLINE void addTap(const Sweep::Position &tap) {
    static constexpr float zeros[Panel::mostChannels] = {};
    constexpr hn::CappedTag<uint64_t, Tile::mostRows> words;
    int64_t offset = 0, number = sweep.firstTap;
#pragma GCC unroll 3
    for (AxisName axis : {Depth, Height, Width}) {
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
    // Each of the first few tiles fetches a slice of the upcoming panel.
    int64_t fetched = tilesDone * Tile::prefetchStep;
    const float *upcoming = panel.upcoming && fetched < panel.shape.columns
                                ? panel.upcoming + fetched * depth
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
                      .upcoming = upcoming + at,
                      .places = places.data(),
                      .epilogue = part.from(filter)});
    segmentCount = 0;
  }

  const Sweep &sweep;
  const float *input;
  int64_t channelStep;
  const Panel &panel;
  const Epilogue &epilogue;
  int64_t depth, tilesDone = 0;

  // Of the current tile. A window's corner may be negative, and then wraps around.
  int64_t rows = 0;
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
