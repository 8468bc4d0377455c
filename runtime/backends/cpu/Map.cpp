// Elementwise programs. A worker takes one small tile at a time through the whole program, so
// that intermediate values never leave the first-level cache.

#include "runtime/kernels/Map.h"
#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/core/Index.h"

#include <cstring>

namespace nncc::cpu {
namespace {

constexpr int64_t tileElements = 512;

/// A few rows and columns of the two innermost axes.
struct Tile {
  int64_t rows = 0, columns = 0;
  int64_t elements() const { return rows * columns; }
  bool operator==(const Tile &) const = default;
};

/// One operand's view of the grid of tiles.
struct TiledOperand {
  /// Steps from tile to tile.
  Layout grid;
  int64_t rowStride, columnStride;

  bool isContiguous(Tile tile) const {
    return (columnStride == 1 || tile.columns == 1) &&
           (rowStride == tile.columns || tile.rows == 1);
  }
};

/// Cuts equally shaped and coalesced operands, the output first, into tiles.
class Tiling {
public:
  Tiling(std::vector<Layout> layouts, int64_t budget) {
    size_t column = layouts[0].rank() - 1, row = column - 1;
    // Where an input runs across the output's rows, square tiles use whole cache lines of both.
    int64_t widest = budget;
    for (const Layout &layout : layouts) {
      auto contiguous = std::ranges::find(layout.strides, 1) - layout.strides.begin();
      if (std::abs(layout.strides[column]) > 1 && static_cast<size_t>(contiguous) < column) {
        for (Layout &each : layouts) {
          std::swap(each.shape[contiguous], each.shape[row]);
          std::swap(each.strides[contiguous], each.strides[row]);
        }
        widest = std::max<int64_t>(32, budget / layouts[0].shape[row]);
        break;
      }
    }
    whole = {layouts[0].shape[row], layouts[0].shape[column]};
    full.columns = std::min(whole.columns, widest);
    full.rows = std::clamp<int64_t>(budget / full.columns, 1, whole.rows);
    for (Layout &layout : layouts) {
      TiledOperand operand{layout, layout.strides[row], layout.strides[column]};
      operand.grid.shape[row] = ceilDiv(whole.rows, full.rows);
      operand.grid.shape[column] = ceilDiv(whole.columns, full.columns);
      operand.grid.strides[row] *= full.rows;
      operand.grid.strides[column] *= full.columns;
      operands.push_back(std::move(operand));
    }
  }

  /// Calls `makeVisitor()` on each worker, and the result with each of its positions and tiles.
  template <typename MakeVisitor>
  void forEachTile(const MakeVisitor &makeVisitor) const {
    const Shape &grid = operands[0].grid.shape;
    size_t column = grid.size() - 1, row = column - 1;
    parallelFor(elementCount(grid), full.elements(), [&](int64_t begin, int64_t end) {
      auto visitor = makeVisitor();
      for (Index at = Index::unravel(begin, grid); begin < end; ++begin, at.advance(grid))
        visitor(at, Tile{std::min(full.rows, whole.rows - at[row] * full.rows),
                         std::min(full.columns, whole.columns - at[column] * full.columns)});
    });
  }

  std::vector<TiledOperand> operands;

private:
  Tile whole, full;
};

template <typename To, typename From>
void moveRow(To *out, int64_t outStride, const From *in, int64_t inStride, int64_t count) {
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>)
    if (outStride == 1)
      return simd::gather(out, in, inStride, count);
  if constexpr (requires { simd::convert(out, in, count); })
    if (outStride == 1 && inStride == 1)
      return simd::convert(out, in, count);
  if constexpr (std::is_same_v<To, From>)
    if (outStride == 1 && inStride == 1)
      return static_cast<void>(std::memmove(out, in, count * sizeof(To)));
  for (int64_t i = 0; i < count; ++i)
    out[i * outStride] = convert<To>(in[i * inStride]);
}

template <typename To, typename From>
void moveTile(To *out, int64_t outRow, int64_t outColumn, const From *in, int64_t inRow,
              int64_t inColumn, Tile tile) {
  if (outColumn == 1 && inColumn == 1 && outRow == tile.columns && inRow == tile.columns)
    return moveRow(out, 1, in, 1, tile.elements());
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>)
    if (outColumn == 1 && inRow == 1 && inColumn > 1 && std::min(tile.rows, tile.columns) >= 4)
      return simd::transpose(out, outRow, in, inColumn, tile.rows, tile.columns);
  if (tile.columns < 8 && tile.rows > tile.columns)
    return moveTile(out, outColumn, outRow, in, inColumn, inRow, {tile.columns, tile.rows});
  for (int64_t row = 0; row < tile.rows; ++row)
    moveRow(out + row * outRow, outColumn, in + row * inRow, inColumn, tile.columns);
}

/// A worker's state: a tile of floats for each input, instruction and literal.
class Interpreter {
public:
  Interpreter(const Program &program, const Tiling &tiling, const Buffers &buffers)
      : program(program), operands(tiling.operands), buffers(buffers),
        firstSlot{0, buffers.inputs.size(), buffers.inputs.size() + program.instructions.size()} {
    for (size_t slot = 0; slot < Program::maxValues; ++slot)
      values[slot] = storage[slot];
    for (size_t i = 0; i < program.literals.size(); ++i)
      simd::fill(storage[firstSlot[Program::Argument::Literal] + i], program.literals[i],
                 tileElements);
  }

  void operator()(const Index &at, Tile tile) {
    for (size_t input = 0; input < buffers.inputs.size(); ++input)
      loadInput(input, at, tile);

    const TiledOperand &output = operands[0];
    int64_t place = output.grid.offsetOf(at);
    bool writeDirectly = output.grid.type == ElementType::F32 && output.isContiguous(tile);
    size_t slot = firstSlot[Program::Argument::Result];
    float *result = nullptr;
    for (const Program::Instruction &instruction : program.instructions) {
      std::array<const float *, 3> arguments{};
      std::ranges::transform(instruction.arguments, arguments.begin(), [&](auto argument) {
        return values[firstSlot[argument.kind] + argument.index];
      });
      bool isLast = &instruction == &program.instructions.back();
      result = isLast && writeDirectly ? buffers.output() + place : storage[slot++];
      simd::apply(instruction.function, result, arguments[0], arguments[1], arguments[2],
                  tile.elements());
    }
    if (!writeDirectly)
      visitType(output.grid.type, [&]<typename T>(T) {
        moveTile(buffers.output<T>() + place, output.rowStride, output.columnStride, result,
                 tile.columns, 1, tile);
      });
  }

private:
  void loadInput(size_t input, const Index &at, Tile tile) {
    const TiledOperand &operand = operands[input + 1];
    int64_t place = operand.grid.offsetOf(at);
    if (operand.grid.type == ElementType::F32 && operand.isContiguous(tile)) {
      values[input] = buffers.input(input) + place;
      return;
    }
    values[input] = storage[input];
    // A broadcast operand is often the same for tile after tile.
    if (std::exchange(loaded[input], {place, tile}) == std::pair(place, tile))
      return;
    visitType(operand.grid.type, [&]<typename T>(T) {
      moveTile(storage[input], tile.columns, 1, buffers.input<T>(input) + place, operand.rowStride,
               operand.columnStride, tile);
    });
  }

  const Program &program;
  const std::vector<TiledOperand> &operands;
  const Buffers &buffers;
  const size_t firstSlot[3];
  alignas(alignment) float storage[Program::maxValues][tileElements];
  const float *values[Program::maxValues];
  std::pair<int64_t, Tile> loaded[Program::maxValues];
};

} // namespace

Selection selectCopy(const Layout &source, const Layout &destination) {
  constexpr int64_t copyTileElements = 2048;
  std::vector layouts = {destination, source};
  coalesce(layouts, 2);
  Tiling tiling(layouts, copyTileElements);
  return implement("simd:copy", [tiling](const Buffers &buffers) {
    const TiledOperand &to = tiling.operands[0], &from = tiling.operands[1];
    visitType(to.grid.type, [&]<typename T>(T) {
      tiling.forEachTile([&] {
        return [&](const Index &at, Tile tile) {
          moveTile(buffers.output<T>() + to.grid.offsetOf(at), to.rowStride, to.columnStride,
                   buffers.input<T>() + from.grid.offsetOf(at), from.rowStride, from.columnStride,
                   tile);
        };
      });
    });
  });
}

Selection selectMap(const Call &call) {
  if (isCopy(call))
    return selectCopy(call.inputs[0], call.outputs[0]);
  if (!computesInFloat(call) || pieceCount(call) > 1)
    return nullptr;
  std::vector<Layout> layouts = broadcastOperands(call);
  coalesce(layouts, 2);
  Tiling tiling(layouts, tileElements);
  return implement("simd:map", [tiling, program = mapProgram(call)](const Buffers &buffers) {
    tiling.forEachTile([&] { return Interpreter(program, tiling, buffers); });
  });
}

Selection selectConversion(const Layout &source, const Layout &destination, float zero,
                           float scale) {
  Program program;
  Program::Argument value;
  if (zero != 0)
    value = program.append(Function::Sub, {value, program.addLiteral(zero)});
  if (scale != 1)
    program.append(Function::Mul, {value, program.addLiteral(scale)});
  if (program.instructions.empty())
    program = Program::of(Function::Identity);
  return selectMap({"map", {source}, {destination}, {{"program", program.encode()}}});
}

Selection selectConcat(const Call &call) {
  size_t axis = call.axis();
  Layout place = call.outputs[0];
  std::vector<std::pair<int64_t, Selection>> pieces;
  int64_t byteOffset = 0;
  for (const Layout &input : call.inputs) {
    place.shape = input.shape;
    pieces.emplace_back(byteOffset, selectCopy(input, place));
    byteOffset += place.shape[axis] * place.strides[axis] * sizeOf(place.type);
  }
  return implement("simd:copy", [pieces = std::move(pieces)](const Buffers &buffers) {
    for (size_t i = 0; i < pieces.size(); ++i) {
      void *destination = buffers.output<std::byte>() + pieces[i].first;
      pieces[i].second->run({buffers.inputs.subspan(i, 1), {&destination, 1}});
    }
  });
}

} // namespace nncc::cpu
