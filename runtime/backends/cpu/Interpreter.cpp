#include "runtime/backends/cpu/Interpreter.h"

#include "runtime/kernels/Map.h"

namespace nncc::cpu {

/// One pass for all the pieces, if each holds some contiguous columns of one matrix. A pass for
/// each piece would fetch the cache lines of the other operands several times.
static std::optional<Pass> passOverRows(const Call &call, std::vector<MapPart> parts) {
  std::span pieces = std::span(call.inputs).first(parts.size());
  size_t axis = call.axis("piece_axis"), outputs = call.outputs.size();
  const Layout &widest =
      *std::ranges::max_element(pieces, {}, [&](const Layout &piece) { return piece.shape[axis]; });
  if (widest.type != ElementType::F32 || widest.shape[axis] == 1)
    return std::nullopt;
  Shape order = widest.order();
  std::erase(order, axis);
  order.push_back(axis);

  std::vector<simd::Piece> columns;
  int64_t width = 0;
  for (const Layout &piece : pieces) {
    int64_t size = piece.shape[axis];
    auto matrix = piece.transposed(order).reshaped(Shape{piece.elements() / size, size});
    if (!matrix || (size > 1 && matrix->strides[1] != 1))
      return std::nullopt;
    columns.push_back({width, width + size, matrix->strides[0]});
    width += size;
  }

  // The spare column keeps the rows from being coalesced into one.
  Shape shape = mapShape(call);
  ++shape[axis];
  Layout joined = Layout::dense(ElementType::F32, shape, order);
  --joined.shape[axis];
  std::vector<Layout> operands = broadcastOperands(call);
  operands.erase(operands.begin() + outputs + 1, operands.begin() + outputs + pieces.size());
  operands[outputs] = joined;
  return Pass{mapProgram(call), Tiling(joined, operands, Interpreter::tileElements),
              std::move(parts[0].sources), columns};
}

static int64_t distinctElements(const Layout &operand) {
  int64_t count = 1;
  for (size_t axis = 0; axis < operand.rank(); ++axis)
    count *= operand.strides[axis] == 0 ? 1 : operand.shape[axis];
  return count;
}

std::vector<Pass> planPasses(const Call &call) {
  std::vector<MapPart> parts = splitAtPieces(call);
  if (parts.size() > 1)
    if (std::optional<Pass> pass = passOverRows(call, parts))
      return {*pass};
  const int64_t tileElements = computesInFloat(call) ? floatTileElements : integerTileElements;
  std::vector<Pass> passes;
  for (const auto &[operands, sources] : parts) {
    const Layout &largest = *std::ranges::max_element(operands, {}, distinctElements);
    passes.push_back({mapProgram(call), Tiling(largest, operands, tileElements), sources});
  }
  return passes;
}

Interpreter::Interpreter(const Pass &pass, const Buffers &buffers)
    : pass(pass), buffers(buffers),
      inputs(std::span(pass.tiling.operands).last(pass.sources.size())),
      steps(stepStorage.data(), pass.program.instructions.size()) {
  const size_t firstResult = inputs.size(), firstLiteral = firstResult + steps.size();
  const size_t firstSlot[] = {0, firstResult, firstLiteral};
  for (size_t slot = 0; slot < Program::maxValues; ++slot)
    slots[slot] = {storage[slot].block, false};
  for (size_t i = 0; i < pass.program.literals.size(); ++i)
    simd::fill(slots[firstLiteral + i].data, pass.program.literals[i], simd::blockElements);

  for (size_t i = 0; i < steps.size(); ++i) {
    const auto &[function, arguments] = pass.program.instructions[i];
    simd::Step &step = steps[i] = {function, {}, static_cast<uint8_t>(firstResult + i), {}, {}, {}};
    std::ranges::transform(arguments, step.arguments.begin(), [&](Program::Argument argument) {
      return firstSlot[argument.kind] + argument.index;
    });
    auto isPrevious = [&](uint8_t slot) { return i > 0 && slot + 1 == step.result; };
    if ((function == Function::Add || function == Function::Mul) && isPrevious(step.arguments[1]))
      std::swap(step.arguments[0], step.arguments[1]);
    step.isChained = isPrevious(step.arguments[0]);
    for (uint8_t slot : std::span(step.arguments).subspan(step.isChained))
      if (slot >= firstResult && slot < firstLiteral)
        steps[slot - firstResult].isStored = true;
  }
}

void Interpreter::operator()(const Index &at, Tile tile) {
  const TiledOperand &output = pass.tiling.operands[0];
  int64_t place = output.placeOf(at);
  bool writeDirectly = output.grid.type == ElementType::F32 && output.isContiguous(tile);
  simd::Step &last = steps.back();
  float *result = writeDirectly ? buffers.output() + place : storage[last.result].tile;
  last.isStored = true;
  slots[last.result] = {result, true};
  if (writeDirectly)
    streams[streamCount++] = result;
  run(at, tile);
  if (!writeDirectly)
    visitType(output.grid.type, [&]<typename T>(T) {
      moveTile(buffers.output<T>() + place, output.rowStride, output.columnStride, result,
               tile.columns, 1, tile);
    });
}

float *Interpreter::keepTotals(size_t instruction) {
  simd::Step &step = steps[instruction];
  step.totals = storage[step.result].tile;
  simd::fill(step.totals, 0, tileElements);
  return step.totals;
}

void Interpreter::run(const Index &at, Tile tile) {
  for (size_t input = 0; input < inputs.size(); ++input)
    loadInput(input, at, tile);
  simd::evaluate(steps, slots, {streams.data(), std::exchange(streamCount, 0)}, tile.elements());
}

void Interpreter::loadInput(size_t input, const Index &at, Tile tile) {
  const TiledOperand &operand = inputs[input];
  int64_t place = operand.placeOf(at);
  float *copy = storage[input].tile;
  slots[input] = {copy, true};
  if (input == 0 && !pass.pieces.empty()) {
    int64_t pitch = pass.pieces.back().end + 1;
    return simd::joinPieces(copy, pass.pieces, buffers.inputs.data(), place / pitch,
                            operand.rowStride / pitch, tile.rows, place % pitch, tile.columns);
  }
  size_t source = pass.sources[input];
  if (operand.grid.type == ElementType::F32 && operand.isContiguous(tile)) {
    slots[input].data = const_cast<float *>(buffers.input(source)) + place;
    bool repeats = operand.rowStride == 0 && pass.tiling.whole.rows > 1;
    bool isOutput = streamCount > 0 && streams[0] == slots[input].data;
    if (!repeats && !isOutput)
      streams[streamCount++] = slots[input].data;
    return;
  }
  if (loaded[input].holds(place, tile))
    return;
  loaded[input] = {place, tile};
  visitType(operand.grid.type, [&]<typename T>(T) {
    moveTile(copy, tile.columns, 1, buffers.input<T>(source) + place, operand.rowStride,
             operand.columnStride, tile);
  });
}

} // namespace nncc::cpu
