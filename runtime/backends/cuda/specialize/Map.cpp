#include "runtime/backends/cuda/specialize/KernelWriter.h"
#include "runtime/backends/cuda/specialize/Specialize.h"

#include <bit>

namespace nncc::cuda {

static constexpr int64_t fullTile = 4;

static bool isFullSize(const Operand &operand) {
  const Layout &layout = operand.layout;
  return operand.movedBytes() == layout.elements() * sizeOf(layout.type);
}

/// Some of an axis: all of it if it is short, or else the most that divide it.
static int64_t runWithin(int64_t size, int64_t most) {
  return size <= fullTile ? size : lanesDividing(size, std::bit_floor<uint64_t>(most));
}

/// The lanes run along the result's innermost axis, and fill a vector. Rows are for an input that
/// is contiguous along another axis, or else make up for few lanes.
static TileShape chooseTile(std::span<const Operand> operands) {
  const Shape &shape = operands[0].layout.shape;
  const size_t last = shape.size() - 1;
  for (const Operand &operand : operands)
    for (size_t axis = 0; axis < last; ++axis)
      if (isFullSize(operand) && operand.layout.strides[axis] == 1) {
        // Memory is read 32 bytes at a time, if the registers allow it.
        constexpr size_t fewOperands = 3;
        const int64_t rows = operands.size() <= fewOperands ? 2 * fullTile : fullTile;
        return {{axis, runWithin(shape[axis], rows)}, {last, runWithin(shape[last], fullTile)}};
      }

  const bool isNarrow = std::ranges::any_of(operands, [](const Operand &operand) {
    return isFullSize(operand) && sizeOf(operand.layout.type) < sizeOf(ElementType::F32);
  });
  TileShape tile = {{}, {last, runWithin(shape[last], isNarrow ? 2 * fullTile : fullTile)}};
  for (size_t axis = 0; axis < last && tile.lanes.count < fullTile; ++axis)
    if (int64_t rows = runWithin(shape[axis], 2 * fullTile / tile.lanes.count);
        rows >= tile.rows.count)
      tile.rows = {axis, rows};
  return tile;
}

static void launchMap(Recipe &recipe, const std::string &body, std::span<const Operand> operands) {
  const TileShape tile = chooseTile(operands);
  const Shape &shape = operands[0].layout.shape;
  Shape steps(shape.size(), 1);
  steps[tile.rows.axis] = tile.rows.count;
  steps[tile.lanes.axis] = tile.lanes.count;

  KernelWriter writer(recipe, "Tiles.h", 256);
  const int64_t threads = writer.grid("Tiles", shape, steps);
  writer.function("float", "compute", operands.size() - 1, body);
  recipe.launch(writer.finish(text("map<Problem>({});", writer.tensors(operands, tile)), threads));
}

void specializeMap(Recipe &recipe, const std::string &body, const Operand &result,
                   std::vector<Operand> inputs) {
  std::vector<Operand> operands = std::move(inputs);
  operands.insert(operands.begin(), result);
  for (Operand &operand : operands) {
    operand = operand.broadcastTo(result.layout.shape);
    if (!canSpecialize(operand.layout))
      return;
  }
  coalesce(operands);

  // A large tensor with odd sizes is worth a second launch, for what is left over of one axis.
  constexpr int64_t large = 1 << 18, multiple = 2 * fullTile;
  const Shape shape = operands[0].layout.shape;
  const size_t longest = std::ranges::max_element(shape) - shape.begin();
  const int64_t leftOver = shape[longest] % multiple, most = shape[longest] - leftOver;
  const TileShape tile = chooseTile(operands);
  if (tile.rows.count * tile.lanes.count >= fullTile || elementCount(shape) < large ||
      leftOver == 0 || most == 0)
    return launchMap(recipe, body, operands);
  for (auto [start, size] : {std::pair<int64_t, int64_t>(0, most), {most, leftOver}}) {
    std::vector<Operand> parts(operands.begin(), operands.end());
    for (Operand &part : parts)
      part = part.sliced(longest, start, size);
    launchMap(recipe, body, parts);
  }
}

} // namespace nncc::cuda
