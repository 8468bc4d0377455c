#pragma once

#include "runtime/core/Portable.h"
#include "runtime/kernels/Dropout.h"

/// The kernels that NVRTC compiles as a plan is loaded. Each takes a `Problem`, here `P`, whose
/// sizes are constants, so that its loops unroll and its arrays become registers.
namespace nncc::device {

inline constexpr float integersOnly = 0;
#define FUNCTION(Name, mnemonic, arity, value)                                                     \
  inline float Name(float a, float b = 0, float c = 0) { return (value); }
#include "runtime/core/Functions.def"

/// A kernel's one argument.
template <int count>
struct Addresses {
  void *at[count];
};

template <typename T, int count>
struct Array {
  T &operator[](int index) { return at[index]; }
  const T &operator[](int index) const { return at[index]; }

  T at[count];
};

template <int... values>
struct Numbers {
  static constexpr int count = sizeof...(values), product = (values * ...);
};

/// Calls `body(0)`, `body(step)` and so on below `end`, with no loop left in the code.
template <int end, int step = 1, typename Body>
__forceinline__ void unrolled(Body body) {
#pragma unroll
  for (int i = 0; i < end; i += step)
    body(i);
}

/// Tiles, `counts` of them along each axis and `steps` elements apart.
template <typename Counts, typename Steps>
struct Grid;
template <int... counts, int... steps>
struct Grid<Numbers<counts...>, Numbers<steps...>> {
  static constexpr int rank = sizeof...(counts), size = (counts * ...);

  /// Writes the position of a tile's first element.
  static __forceinline__ void locate(unsigned number, int *position) {
    const unsigned sizes[] = {counts...}, apart[] = {steps...};
    unrolled<rank>([&](int fromEnd) {
      const int axis = rank - 1 - fromEnd;
      position[axis] = (axis > 0 ? number % sizes[axis] : number) * apart[axis];
      number /= sizes[axis];
    });
  }
};

/// The elements that one thread holds of a tensor.
template <typename T, int rows, int lanes>
using Tile = Array<Array<T, lanes>, rows>;

/// One side of a tile.
template <int elements, int apart>
struct Run {
  static constexpr int count = elements, stride = apart;
};

template <int... strides, int rank>
__forceinline__ int offsetOf(Numbers<strides...>, const Array<int, rank> &position) {
  static_assert(rank == sizeof...(strides));
  int axis = 0, offset = 0;
  ((offset += position[axis++] * strides), ...);
  return offset;
}

/// What one instruction loads or stores.
template <typename Element, int width>
struct alignas(width * sizeof(Element)) Vector {
  static __forceinline__ Vector of(const Array<float, width> &values) {
    Vector vector;
    unrolled<width>([&](int i) { vector.at[i] = convert<Element>(values[i]); });
    return vector;
  }
  template <typename Value>
  __forceinline__ Value get(int i) const {
    return convert<Value>(at[i]);
  }

  Element at[width];
};

/// In pairs, these take one instruction to widen and half of one to round.
template <int width>
  requires(width > 1)
struct alignas(width * sizeof(Bfloat)) Vector<Bfloat, width> {
  static __forceinline__ Vector of(const Array<float, width> &values) {
    Vector vector;
    unrolled<width / 2>([&](int i) {
      const float low = values[2 * i], high = values[2 * i + 1];
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(vector.pairs[i]) : "f"(high), "f"(low));
#else
      vector.pairs[i] = uint32_t(toBfloat(high)) << 16 | uint32_t(toBfloat(low));
#endif
    });
    return vector;
  }
  template <typename Value>
  __forceinline__ Value get(int i) const {
    return std::bit_cast<float>(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xFFFF0000);
  }

  uint32_t pairs[width / 2];
};

/// It is read and written a tile at a time, in vectors of `width` elements along whichever side of
/// the tile is contiguous. Its elements are computed with as `Value`.
template <typename Element, typename Value, typename Strides, typename Rows, typename Lanes,
          int width>
struct Tensor {
  static constexpr int rows = Rows::count, lanes = Lanes::count;
  using Position = Array<int, Strides::count>;

  /// Positions that are constants from there on need no arithmetic: an instruction holds its
  /// offset.
  __forceinline__ Tensor movedTo(const Position &position) const {
    return {static_cast<Element *>(data) + offsetOf(Strides(), position)};
  }

  /// A tile that is not inside is all `padding`, as nearly as an element can be.
  __forceinline__ Tile<Value, rows, lanes> load(const Position &position, bool isInside = true,
                                                float padding = 0) const {
    Array<float, width> padded;
    unrolled<width>([&](int i) { padded[i] = padding; });
    Tile<Value, rows, lanes> tile;
    forEachVector(position, [&](const Packed *address, int row, int lane) {
      Packed vector = padding == 0 ? Packed() : Packed::of(padded);
      if (isInside)
        vector = *address;
      unrolled<width>(
          [&](int i) { elementOf(tile, row, lane, i) = vector.template get<Value>(i); });
    });
    return tile;
  }

  __forceinline__ void store(const Position &position, Tile<float, rows, lanes> tile) const {
    forEachVector(position, [&](Packed *address, int row, int lane) {
      Array<float, width> values;
      unrolled<width>([&](int i) { values[i] = elementOf(tile, row, lane, i); });
      *address = Packed::of(values);
    });
  }

  void *data;

private:
  using Packed = Vector<Element, width>;
  static constexpr bool isAlongLanes = Lanes::stride == 1;

  static __forceinline__ auto &elementOf(auto &tile, int row, int lane, int inVector) {
    return isAlongLanes ? tile[row][lane + inVector] : tile[row + inVector][lane];
  }

  __forceinline__ void forEachVector(const Position &position, auto visit) const {
    Element *first = static_cast<Element *>(data) + offsetOf(Strides(), position);
    unrolled<rows, isAlongLanes ? 1 : width>([&](int row) {
      unrolled<lanes, isAlongLanes ? width : 1>([&](int lane) {
        visit(reinterpret_cast<Packed *>(first + row * Rows::stride + lane * Lanes::stride), row,
              lane);
      });
    });
  }
};

/// A tensor whose elements are their own offsets.
template <int start, typename Strides, typename Rows, typename Lanes>
struct Numbering {
  __forceinline__ auto load(const Array<int, Strides::count> &position) const {
    Tile<int, Rows::count, Lanes::count> tile;
    const int first = start + offsetOf(Strides(), position);
    unrolled<Rows::count>([&](int row) {
      unrolled<Lanes::count>(
          [&](int lane) { tile[row][lane] = first + row * Rows::stride + lane * Lanes::stride; });
    });
    return tile;
  }
};

/// `P::compute` of the corresponding elements of some tiles.
template <typename P, int rows, int lanes>
__forceinline__ Tile<float, rows, lanes> computeTile(const auto &...tiles) {
  Tile<float, rows, lanes> result;
  unrolled<rows>([&](int row) {
    unrolled<lanes>([&](int lane) { result[row][lane] = P::compute(tiles[row][lane]...); });
  });
  return result;
}

template <typename P>
__forceinline__ unsigned threadNumber() {
  return blockIdx.x * P::blockThreads + threadIdx.x;
}

/// A thread for each tile. It reads all before it writes, so the output may lie over an input.
template <typename P, typename Output>
__forceinline__ void map(Output output, auto... inputs) {
  if (threadNumber<P>() >= P::Tiles::size)
    return;
  Array<int, P::Tiles::rank> position;
  P::Tiles::locate(threadNumber<P>(), position.at);
  output.store(position, computeTile<P, Output::rows, Output::lanes>(inputs.load(position)...));
}

} // namespace nncc::device
