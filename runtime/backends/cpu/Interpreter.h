// Elementwise programs. A worker takes one small tile at a time through the whole program, so
// that intermediate values never leave the first-level cache.

#pragma once

#include "runtime/backends/cpu/Tiling.h"
#include "runtime/core/Call.h"
#include "runtime/core/Program.h"

namespace nncc::cpu {

/// One walk over the positions of a `map` or a `map_sum`, or over those of one piece.
struct Pass {
  Program program;
  /// Its operands are the outputs and then the program's inputs.
  Tiling tiling;
  /// The call's input behind each of the program's.
  std::vector<size_t> sources;
  /// If there are any, the first input is assembled from them, and its places number the elements
  /// of a matrix with one spare column.
  std::vector<simd::Piece> pieces = {};
};

/// Integers take twice the room of floats, so their tiles are smaller.
inline constexpr int64_t floatTileElements = 1024, integerTileElements = 512;

std::vector<Pass> planPasses(const Call &call);

/// What a worker last copied of an operand. A broadcast one is often the same for tile after tile.
struct LoadedTile {
  bool holds(int64_t otherPlace, Tile other) const {
    return place == otherPlace && tile.columns == other.columns && tile.rows >= other.rows;
  }

  int64_t place = 0;
  Tile tile;
};

/// One worker's state.
class Interpreter {
public:
  static constexpr int64_t tileElements = floatTileElements;

  Interpreter(const Pass &pass, const Buffers &buffers);
  Interpreter(const Interpreter &) = delete;
  Interpreter &operator=(const Interpreter &) = delete;

  /// Runs the program on a tile, and stores its value in the first output.
  void operator()(const Index &at, Tile tile);

  /// Starts a tile of totals at zero, to which `run` adds the value of `instruction`.
  float *keepTotals(size_t instruction);
  void run(const Index &at, Tile tile);

private:
  void loadInput(size_t input, const Index &at, Tile tile);

  const Pass &pass;
  const Buffers &buffers;
  const std::span<const TiledOperand> inputs;
  std::array<simd::Step, Program::maxValues> stepStorage;
  const std::span<simd::Step> steps;
  /// The operands that the current tile reads or writes where they lie.
  std::array<const float *, Program::maxValues> streams;
  size_t streamCount = 0;
  // Each of these has an entry for each input, instruction and literal.
  simd::Slot slots[Program::maxValues];
  LoadedTile loaded[Program::maxValues];
  struct alignas(alignment) {
    float tile[tileElements], block[simd::blockElements];
  } storage[Program::maxValues];
};

} // namespace nncc::cpu
