#pragma once

#include "runtime/backends/cuda/specialize/device/Tiles.h"

namespace nncc::device {

// Each of these joins the states of two sets of elements.

template <auto combine, int count>
__forceinline__ Array<float, count> mergeTotals(Array<float, count> a, Array<float, count> b) {
  unrolled<count>([&](int i) { a[i] = combine(a[i], b[i], 0); });
  return a;
}

/// The count, the mean, the sum of squares around it, and the pivot, by the method of Chan, Golub
/// and LeVeque. It needs one pass, and does not cancel as a sum of plain squares would. The mean
/// counts from the pivot, which is one of the elements, so that far from zero it keeps its digits.
__forceinline__ Array<float, 4> mergeMoments(Array<float, 4> a, Array<float, 4> b) {
  const float count = a[0] + b[0], share = __fdividef(b[0], fmaxf(count, 1)), gap = b[1] - a[1];
  const float step = gap * share;
  return {count, a[1] + step, a[2] + b[2] + gap * (step * a[0]), b[0] > 0 ? b[3] : a[3]};
}

/// The largest element, and the sum of the exponentials of all, each less that one.
__forceinline__ Array<float, 2> mergeExponentials(Array<float, 2> a, Array<float, 2> b) {
  const float scale = a[0] == b[0] ? 1 : expf(-fabsf(a[0] - b[0]));
  return a[0] < b[0] ? Array<float, 2>{b[0], b[1] + a[1] * scale}
                     : Array<float, 2>{a[0], a[1] + b[1] * scale};
}

/// A team of threads for each tile of `P::Results`, which takes turns through the tiles of
/// `P::Terms`. The results' first axis numbers the parts into which a long reduction is cut. A
/// team's members are `P::teamStride` threads apart, so that a warp reads neighbouring memory
/// whether the innermost axis is kept or not. Every thread of a block must get to `gather`'s end.
template <typename P>
class Reduction {
  using State = decltype(P::none());
  static constexpr int lanes = P::lanes, fields = sizeof(State) / sizeof(float), warp = 32;
  static constexpr int teamSpan = P::teamStride * P::teamSize;
  using Position = Array<int, P::Results::rank + P::Terms::rank>;

public:
  __forceinline__ Reduction() : member(threadIdx.x / P::teamStride % P::teamSize) {
    const unsigned inBlock = threadIdx.x / teamSpan * P::teamStride + threadIdx.x % P::teamStride,
                   team = blockIdx.x * (P::blockThreads / P::teamSize) + inBlock;
    hasResults = team < P::Results::size;
    P::Results::locate(team, first.at);
  }

  /// Leaves the team's states with each of its members.
  __forceinline__ void gather(auto... inputs) {
    unrolled<lanes>([&](int lane) { states[lane] = P::none(); });
    forEachTerm([&](const Position &position) { add(inputs.load(position)...); });
    if constexpr (!P::lanesAreResults)
      unrolled<lanes - 1>([&](int lane) { states[0] = P::merge(states[0], states[lane + 1]); });
    mergeInWarp();
    if constexpr (teamSpan > warp && P::teamSize > 1)
      mergeAcrossWarps();
  }

  __forceinline__ void write(auto... outputs) const {
    if (!hasResults || member > 0)
      return;
    int field = 0;
    (outputs.store(first, finished<resultLanes>(field++)), ...);
  }

  /// Writes `P::compute` of each element and the two statistics of its group.
  __forceinline__ void rewrite(auto output, auto input) const {
    const Tile<float, 1, lanes> x1 = finished<lanes>(0), x2 = finished<lanes>(1);
    forEachTerm([&](const Position &position) {
      output.store(position, computeTile<P, 1, lanes>(input.load(position), x1, x2));
    });
  }

private:
  static constexpr int resultLanes = P::lanesAreResults ? lanes : 1;

  __forceinline__ void forEachTerm(auto visit) const {
    if (!hasResults)
      return;
    Position position = first;
#pragma unroll 4
    for (int term = first[0] * P::teamSize + member; term < P::Terms::size;
         term += P::parts * P::teamSize) {
      P::Terms::locate(term, position.at + P::Results::rank);
      visit(position);
    }
  }

  __forceinline__ void add(const auto &...tiles) {
    unrolled<lanes>(
        [&](int lane) { states[lane] = P::merge(states[lane], P::start(tiles[0][lane]...)); });
  }

  __forceinline__ void mergeInWarp() {
#pragma unroll
    for (int distance = P::teamStride; distance < std::min(teamSpan, warp); distance *= 2)
      unrolled<resultLanes>([&](int lane) {
        State own = states[lane], other;
        unrolled<fields>([&](int i) { other[i] = __shfl_xor_sync(~0U, own[i], distance); });
        // In one order for both, so that they round alike.
        const bool isSecond = threadIdx.x & distance;
        State a, b;
        unrolled<fields>([&](int i) {
          a[i] = isSecond ? other[i] : own[i];
          b[i] = isSecond ? own[i] : other[i];
        });
        states[lane] = P::merge(a, b);
      });
  }

  __forceinline__ void mergeAcrossWarps() {
    constexpr int apart = std::max(P::teamStride, warp), count = teamSpan / apart;
    __shared__ float shared[resultLanes][fields][P::blockThreads];
    unrolled<resultLanes>([&](int lane) {
      unrolled<fields>([&](int i) { shared[lane][i][threadIdx.x] = states[lane][i]; });
    });
    __syncthreads();
    const int leader = threadIdx.x / teamSpan * teamSpan + threadIdx.x % apart;
    unrolled<resultLanes>([&](int lane) {
      unrolled<count>([&](int k) {
        State other;
        unrolled<fields>([&](int i) { other[i] = shared[lane][i][leader + k * apart]; });
        states[lane] = k == 0 ? other : P::merge(states[lane], other);
      });
    });
  }

  template <int count>
  __forceinline__ Tile<float, 1, count> finished(int field) const {
    Tile<float, 1, count> tile;
    unrolled<count>(
        [&](int lane) { tile[0][lane] = P::finish(states[P::lanesAreResults ? lane : 0])[field]; });
    return tile;
  }

  Position first = {};
  int member;
  bool hasResults;
  Array<State, lanes> states;
};

} // namespace nncc::device
