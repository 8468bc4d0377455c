#pragma once

#include "runtime/backends/cuda/specialize/device/Tiles.h"

namespace nncc::device {

/// A window along one axis. An average counts the taps from `countedFrom` up to `countedTo`.
template <int inputSize, int outputSize, int tapCount, int windowStride, int tapStride,
          int padBefore, int countedFrom, int countedTo>
struct Axis {
  static constexpr int inputs = inputSize, outputs = outputSize, taps = tapCount,
                       stride = windowStride, dilation = tapStride, pad = padBefore,
                       extent = (taps - 1) * dilation + 1;

  static __forceinline__ bool holds(int source) { return static_cast<unsigned>(source) < inputs; }
  static __forceinline__ int sourceOf(int output, int tap) {
    return output * stride - pad + tap * dilation;
  }
  static __forceinline__ int countedTaps(int output) {
    auto tapsBelow = [&](int limit) {
      return std::min(std::max((limit - sourceOf(output, 0) + dilation - 1) / dilation, 0), taps);
    };
    return std::max(tapsBelow(countedTo) - tapsBelow(countedFrom), 1);
  }

  /// Calls `visit(output, tap)` for each window that reads an input.
  static __forceinline__ void forEachReader(int source, auto visit) {
    const unsigned padded = source + pad;
#pragma unroll 4
    for (int back = 0; back * stride < extent; ++back) {
      const int output = padded / stride - back, within = padded % stride + back * stride;
      if (static_cast<unsigned>(output) < outputs && within < extent && within % dilation == 0)
        visit(output, within / dilation);
    }
  }
};

/// Batch, channel, depth, height and width.
using Pixel = Array<int, 5>;

/// One thread's results: `P::height` rows of `P::width` pixels, in `P::lanes` channels.
template <typename P>
struct Patch {
  template <typename T>
  using Values = Array<Tile<T, P::width, P::lanes>, P::height>;

  static __forceinline__ bool exists() { return threadNumber<P>() < P::Tiles::size; }

  __forceinline__ Patch() {
    Pixel at;
    P::Tiles::locate(threadNumber<P>(), at.at);
    first = P::isChannelsLast ? Pixel{at[0], at[4], at[1], at[2], at[3]} : at;
  }

  static __forceinline__ void forEachPixel(auto visit) {
    unrolled<P::height>([&](int y) { unrolled<P::width>([&](int x) { visit(y, x); }); });
  }

  static __forceinline__ Values<float> filledWith(float value) {
    Values<float> values;
    forEachPixel(
        [&](int y, int x) { unrolled<P::lanes>([&](int i) { values[y][x][i] = value; }); });
    return values;
  }

  /// Writes `P::compute` of the values and of the others' elements, which it reads first.
  template <typename Output>
  __forceinline__ void write(Output output, const Values<float> &values, auto... others) const {
    constexpr int chunk = Output::rows;
    Array<Array<Tile<float, chunk, P::lanes>, P::width / chunk>, P::height> tiles;
    forEachChunk<chunk>([&](int y, int x) {
      Tile<float, chunk, P::lanes> own;
      unrolled<chunk>([&](int i) { own[i] = values[y][x + i]; });
      tiles[y][x / chunk] =
          computeTile<P, chunk, P::lanes>(own, others.movedTo(first).load({0, 0, 0, y, x})...);
    });
    forEachChunk<chunk>(
        [&](int y, int x) { output.movedTo(first).store({0, 0, 0, y, x}, tiles[y][x / chunk]); });
  }

  Pixel first;

private:
  template <int chunk>
  __forceinline__ void forEachChunk(auto visit) const {
    unrolled<P::height>([&](int y) {
      unrolled<P::width, chunk>([&](int x) {
        const bool hasRow = P::resultHeight % P::height == 0 || first[3] + y < P::resultHeight,
                   hasColumn = P::resultWidth % P::width == 0 || first[4] + x < P::resultWidth;
        if (hasRow && hasColumn)
          visit(y, x);
      });
    });
  }
};

/// The windows of a patch of results. They overlap, so each input is loaded once for them all.
template <typename P>
struct Windows : Patch<P> {
  using Depth = typename P::Depth;
  using Height = typename P::Height;
  using Width = typename P::Width;
  using Patch<P>::first;

  /// Calls `visit(y, x, tap, values, isInside)` for each tap of each window, in the taps' order.
  __forceinline__ void forEachTap(auto input, auto visit) const {
    if constexpr (P::isUnrolled)
      unrolled<Depth::taps>([&](int plane) { visitPlane(input, plane, visit); });
    else
      visitLargeWindow(input, visit);
  }

private:
  template <typename Input>
  __forceinline__ void visitPlane(Input input, int plane, auto visit) const {
    // A row is read in chunks, each of which is wholly inside or outside it.
    constexpr int chunk = Input::rows, lead = (chunk - Width::pad % chunk) % chunk,
                  chunks =
                      (lead + (P::width - 1) * Width::stride + Width::extent + chunk - 1) / chunk;
    const Pixel corner = {first[0], first[1], Depth::sourceOf(first[2], plane),
                          Height::sourceOf(first[3], 0), Width::sourceOf(first[4], 0) - lead};
    const Input near = input.movedTo(corner);
    unrolled<(P::height - 1) * Height::stride + Height::extent>([&](int row) {
      const bool hasRow = Depth::holds(corner[2]) && Height::holds(corner[3] + row);
      Array<Tile<float, chunk, P::lanes>, chunks> line;
      Array<bool, chunks> isInside;
      unrolled<chunks>([&](int k) {
        isInside[k] = hasRow && Width::holds(corner[4] + k * chunk);
        line[k] = near.load({0, 0, 0, row, k * chunk}, isInside[k], P::padding());
      });
      unrolled<P::height>([&](int y) {
        const int within = row - y * Height::stride;
        if (within < 0 || within >= Height::extent || within % Height::dilation != 0)
          return;
        const int firstTap = (plane * Height::taps + within / Height::dilation) * Width::taps;
        unrolled<Width::taps>([&](int tap) {
          unrolled<P::width>([&](int x) {
            const int at = lead + x * Width::stride + tap * Width::dilation;
            visit(y, x, firstTap + tap, line[at / chunk][at % chunk], isInside[at / chunk]);
          });
        });
      });
    });
  }

  /// For a patch of one pixel.
  __forceinline__ void visitLargeWindow(auto input, auto visit) const {
#pragma unroll 4
    for (int tap = 0; tap < Depth::taps * Height::taps * Width::taps; ++tap) {
      const Pixel pixel = {first[0], first[1],
                           Depth::sourceOf(first[2], tap / (Height::taps * Width::taps)),
                           Height::sourceOf(first[3], tap / Width::taps % Height::taps),
                           Width::sourceOf(first[4], tap % Width::taps)};
      const bool isInside =
          Depth::holds(pixel[2]) && Height::holds(pixel[3]) && Width::holds(pixel[4]);
      visit(0, 0, tap, input.load(pixel, isInside, P::padding())[0], isInside);
    }
  }
};

template <typename P>
__forceinline__ float divisorAt(int depth, int height, int width) {
  return P::Depth::countedTaps(depth) * P::Height::countedTaps(height) *
         P::Width::countedTaps(width);
}

/// The weight's last axis holds its taps.
template <typename P>
__forceinline__ void depthwise(auto output, auto input, auto weight, auto... others) {
  if (!Patch<P>::exists())
    return;
  const Windows<P> windows;
  auto sums = windows.filledWith(0);
  windows.forEachTap(input, [&](int y, int x, int tap, const auto &values, bool) {
    const auto factors = weight.movedTo({0, windows.first[1], 0, 0, 0}).load({0, 0, 0, 0, tap})[0];
    unrolled<P::lanes>([&](int lane) { sums[y][x][lane] += values[lane] * factors[lane]; });
  });
  windows.write(output, sums, others...);
}

/// The padding is the value that stands for zero.
template <typename P>
__forceinline__ void averagePool(auto output, auto input) {
  if (!Patch<P>::exists())
    return;
  const Windows<P> windows;
  auto sums = windows.filledWith(0);
  windows.forEachTap(input, [&](int y, int x, int, const auto &values, bool isInside) {
    if (isInside || P::padding() == 0)
      unrolled<P::lanes>([&](int lane) { sums[y][x][lane] += values[lane] - P::padding(); });
  });
  windows.forEachPixel([&](int y, int x) {
    const Pixel &first = windows.first;
    const float divisor = divisorAt<P>(first[2], first[3] + y, first[4] + x);
    unrolled<P::lanes>([&](int lane) { sums[y][x][lane] /= divisor; });
  });
  windows.write(output, sums);
}

/// The padding is no larger than any element.
template <typename P>
__forceinline__ void maxPool(auto output, auto input) {
  if (!Patch<P>::exists())
    return;
  const Windows<P> windows;
  auto largest = windows.filledWith(P::padding());
  windows.forEachTap(input, [&](int y, int x, int, const auto &values, bool) {
    unrolled<P::lanes>([&](int i) { largest[y][x][i] = Max(largest[y][x][i], values[i]); });
  });
  windows.write(output, largest);
}

template <typename P>
__forceinline__ void argMaxPool(auto output, auto input, auto taps) {
  if (!Patch<P>::exists())
    return;
  const Windows<P> windows;
  auto largest = windows.filledWith(0), chosen = windows.filledWith(-1);
  windows.forEachTap(input, [&](int y, int x, int tap, const auto &values, bool isInside) {
    unrolled<P::lanes>([&](int lane) {
      float &best = largest[y][x][lane], &bestTap = chosen[y][x][lane];
      // NaN ranks above every number.
      const bool isLarger = !(values[lane] <= best) && !std::isnan(best);
      if (isInside && (isLarger || bestTap < 0)) {
        best = values[lane];
        bestTap = tap;
      }
    });
  });
  windows.write(output, largest);
  windows.write(taps, chosen);
}

/// The patch is of the pooled input, and gathers from the windows over it. An average has no taps.
template <typename P>
__forceinline__ void poolGradient(auto output, auto gradient, auto... taps) {
  if (!Patch<P>::exists())
    return;
  const Patch<P> patch;
  const Pixel &first = patch.first;
  auto sums = patch.filledWith(0);
  auto addReader = [&](auto &sum, const Pixel &reader, int tap) {
    const auto slopes = gradient.load(reader)[0];
    unrolled<P::lanes>([&](int lane) {
      if constexpr (sizeof...(taps) == 0)
        sum[lane] += slopes[lane] / divisorAt<P>(reader[2], reader[3], reader[4]);
      else if (((taps.load(reader)[0][lane] == tap) && ...))
        sum[lane] += slopes[lane];
    });
  };
  patch.forEachPixel([&](int y, int x) {
    P::Depth::forEachReader(first[2], [&](int depth, int plane) {
      P::Height::forEachReader(first[3] + y, [&](int height, int row) {
        P::Width::forEachReader(first[4] + x, [&](int width, int column) {
          addReader(sums[y][x], {first[0], first[1], depth, height, width},
                    (plane * P::Height::taps + row) * P::Width::taps + column);
        });
      });
    });
  });
  patch.write(output, sums);
}

} // namespace nncc::device
