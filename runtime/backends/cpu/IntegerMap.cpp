// Elementwise programs on integers and booleans, a tile at a time.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Interpreter.h"
#include "runtime/kernels/Map.h"

namespace nncc::cpu {
namespace {

/// One worker's state.
template <typename Lane>
class IntegerInterpreter {
public:
  IntegerInterpreter(const Pass &pass, const Buffers &buffers) : pass(pass), buffers(buffers) {}
  IntegerInterpreter(const IntegerInterpreter &) = delete;
  IntegerInterpreter &operator=(const IntegerInterpreter &) = delete;

  void operator()(const Index &at, Tile tile) {
    const size_t inputs = pass.sources.size();
    std::array<const Lane *, Program::maxValues> values;
    for (size_t input = 0; input < inputs; ++input)
      values[input] = load(input, at, tile);

    const TiledOperand &output = pass.tiling.operands[0];
    const bool writesDirectly = liesInLanes(output, tile);
    const size_t last = inputs + pass.program.instructions.size() - 1;
    for (size_t slot = inputs; slot <= last; ++slot) {
      const auto &[function, arguments] = pass.program.instructions[slot - inputs];
      auto argument = [&](size_t i) {
        const auto [kind, index] = arguments[std::min(i, arguments.size() - 1)];
        return values[index + (kind == Program::Argument::Result ? inputs : 0)];
      };
      Lane *result = slot == last && writesDirectly ? buffers.output<Lane>() + output.placeOf(at)
                                                    : tiles[slot];
      simd::applyToIntegers(function, result, argument(0), argument(1), argument(2),
                            tile.elements());
      values[slot] = result;
    }
    if (!writesDirectly)
      visitType(output.grid.type, [&]<typename T>(T) {
        moveTile(buffers.output<T>() + output.placeOf(at), output.rowStride, output.columnStride,
                 values[last], tile.columns, 1, tile);
      });
  }

private:
  static bool liesInLanes(const TiledOperand &operand, Tile tile) {
    return operand.grid.type == simd::typeOf<Lane>() && operand.isContiguous(tile);
  }

  const Lane *load(size_t input, const Index &at, Tile tile) {
    const TiledOperand &operand = pass.tiling.operands[1 + input];
    const size_t source = pass.sources[input];
    const int64_t place = operand.placeOf(at);
    if (liesInLanes(operand, tile))
      return buffers.input<Lane>(source) + place;
    if (!loaded[input].holds(place, tile)) {
      loaded[input] = {place, tile};
      visitType(operand.grid.type, [&]<typename T>(T) {
        moveTile(tiles[input], tile.columns, 1, buffers.input<T>(source) + place, operand.rowStride,
                 operand.columnStride, tile);
      });
    }
    return tiles[input];
  }

  const Pass &pass;
  const Buffers &buffers;
  // Each of these has an entry for each input and instruction.
  LoadedTile loaded[Program::maxValues];
  alignas(alignment) Lane tiles[Program::maxValues][integerTileElements];
};

/// Whether its value is never larger than its arguments can be.
bool keepsWidth(Function function) {
  using enum Function;
  constexpr Function narrow[] = {Identity, Sign,  Relu,   Min,        Max,  Rem,   Mod,
                                 BitAnd,   BitOr, BitXor, ShiftRight, Clip, Select};
  return isComparison(function) || std::ranges::count(narrow, function) > 0;
}

template <typename Lane>
bool holdsAllOf(ElementType type) {
  return visitType(type, []<typename T>(T) {
    if constexpr (std::is_integral_v<T>)
      return std::in_range<Lane>(std::numeric_limits<T>::min()) &&
             std::in_range<Lane>(std::numeric_limits<T>::max());
    return std::is_same_v<T, Boolean>;
  });
}

/// Whether such lanes give what 64 bits do. Only the last value may wrap, if the result cuts it
/// anyway.
template <typename Lane>
bool suitsLanes(const Call &call) {
  const Program program = mapProgram(call);
  const ElementType result = call.outputs[0].type;
  const bool cutsLast =
      result != ElementType::Bool && std::cmp_less_equal(sizeOf(result), sizeof(Lane));
  const std::span exact =
      std::span(program.instructions).first(program.instructions.size() - cutsLast);
  return std::ranges::all_of(call.inputs, holdsAllOf<Lane>, &Layout::type) &&
         std::ranges::all_of(exact, keepsWidth, &Program::Instruction::function);
}

template <typename Lane>
Selection implementOn(const Call &call) {
  return implement("simd:integer_map", [passes = planPasses(call)](const Buffers &buffers) {
    for (const Pass &pass : passes)
      pass.tiling.forEachTile([&] { return IntegerInterpreter<Lane>(pass, buffers); });
  });
}

} // namespace

Selection selectIntegerMap(const Call &call) {
  if (suitsLanes<uint8_t>(call))
    return implementOn<uint8_t>(call);
  return suitsLanes<int32_t>(call) ? implementOn<int32_t>(call) : implementOn<int64_t>(call);
}

} // namespace nncc::cpu
