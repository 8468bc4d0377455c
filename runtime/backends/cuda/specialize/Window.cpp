#include "runtime/backends/cuda/specialize/KernelWriter.h"
#include "runtime/backends/cuda/specialize/Specialize.h"

namespace nncc::cuda {
namespace {

constexpr size_t channelAxis = 1, heightAxis = 3, widthAxis = 4;
constexpr int64_t vector = 4;

/// Whether its positions and its taps can be counted in 32 bits, with room to spare.
bool isModest(const Geometry &window) {
  constexpr int64_t most = 1 << 24;
  for (int axis = 0; axis < 3; ++axis)
    if (window.pads[axis] > most || window.kernel[axis] * window.dilations[axis] > most ||
        window.strides[axis] > most || window.outputs[axis] * window.strides[axis] > 32 * most)
      return false;
  return window.taps() <= most;
}

/// The offsets in the padding around `input` must be countable too.
bool suits(const Geometry &window, const Layout &input, std::initializer_list<Operand> others) {
  if (!isModest(window) || !canSpecialize(input))
    return false;
  int64_t farthest = 0;
  for (int axis = 0; axis < 3; ++axis)
    if (input.shape[axis + 2] > 1)
      farthest += std::abs(input.strides[axis + 2]) *
                  (window.pads[axis] + window.outputs[axis] * window.strides[axis] +
                   window.kernel[axis] * window.dilations[axis] + vector);
  constexpr int64_t most = 1 << 30;
  return farthest < most &&
         std::ranges::all_of(
             others, [](const Operand &other) { return canSpecialize(other.layout); });
}

/// Writes a kernel of device/Window.h, in which each thread has a patch of the result.
class PatchWriter {
public:
  enum class Direction : uint8_t { Forward, Backward };

  PatchWriter(Recipe &recipe, const Pooling &pooling, const Operand &result, Direction direction)
      : recipe(recipe), writer(recipe, "Window.h", 128), window(pooling.window),
        shape(result.layout.shape),
        isChannelsLast(shape[channelAxis] > 1 && result.layout.strides[channelAxis] == 1),
        lanes(isChannelsLast ? lanesDividing(shape[channelAxis], vector) : 1) {
    if (direction == Direction::Forward)
      fitPatchToRegisters(result.layout.type);
    else
      width = isChannelsLast ? 1 : std::min(vector, shape[widthAxis]);
    describePatch();
    describeAxes(pooling);
  }

  void setPadding(float value) {
    writer.function("float", "padding", 0, text("return {};", literalFor(value)));
  }

  /// The result, or a tensor that is read at the result's positions.
  std::string likeResult(const Operand &operand) {
    const bool isInChunks = !isChannelsLast && width == vector && shape[widthAxis] % vector == 0;
    return inChunks(operand, isInChunks ? vector : 1);
  }
  /// What the windows slide over.
  std::string source(const Operand &input) {
    const bool isInChunks = isUnrolled && input.layout.strides[widthAxis] == 1 &&
                            window.inputs[2] % vector == 0 &&
                            width * window.strides[2] % vector == 0;
    return inChunks(input, isInChunks ? vector : 1);
  }
  std::string inChunks(const Operand &operand, int64_t pixels) {
    return writer.tensor(operand, {{widthAxis, pixels}, {channelAxis, lanes}});
  }

  /// `finish` takes a value, and so many others.
  void launch(const char *kernel, const std::vector<std::string> &tensors,
              const std::string &finish = "return x0;", size_t others = 0) {
    writer.function("float", "compute", 1 + others, finish);
    const std::string list = listOf(tensors.size(), [&](size_t i) { return tensors[i]; });
    recipe.launch(writer.finish(text("{}<Problem>({});", kernel, list), threads));
  }

private:
  /// The inputs that so many neighbouring windows cover.
  int64_t spanOf(int axis, int64_t windows) const {
    return (windows - 1) * window.strides[axis] +
           (window.kernel[axis] - 1) * window.dilations[axis] + 1;
  }

  /// A patch has up to 16 results, and one row of its inputs is held at a time. Narrow inputs take
  /// work to widen, so there a second row of results shares them.
  void fitPatchToRegisters(ElementType type) {
    constexpr int64_t mostTaps = 81, mostInRow = 64, mostRows = 16;
    auto rowFits = [&](int64_t pixels) { return spanOf(2, pixels) * lanes <= mostInRow; };
    isUnrolled = window.taps() <= mostTaps && rowFits(1) && spanOf(1, 1) <= mostRows;
    if (!isUnrolled)
      return;
    width = std::min(vector, shape[widthAxis]);
    while (!rowFits(width))
      --width;
    const int64_t leastRows = sizeOf(type) < sizeOf(ElementType::F32) ? 2 : 1;
    height = std::min(std::max(vector / lanes, leastRows), shape[heightAxis]);
    while (spanOf(1, height) > mostRows)
      --height;
  }

  void describePatch() {
    const Shape order = isChannelsLast ? channelsLastOrder(5) : rowMajorOrder(5),
                steps = {1, lanes, 1, height, width};
    threads = writer.grid("Tiles", permuted(shape, order), permuted(steps, order));
    writer.constant("isChannelsLast", isChannelsLast);
    writer.constant("isUnrolled", isUnrolled);
    writer.constant("lanes", lanes);
    writer.constant("height", height);
    writer.constant("width", width);
    writer.constant("resultHeight", shape[heightAxis]);
    writer.constant("resultWidth", shape[widthAxis]);
  }

  void describeAxes(const Pooling &pooling) {
    constexpr const char *names[] = {"Depth", "Height", "Width"};
    for (int axis = 0; axis < 3; ++axis) {
      // No window reaches beyond these.
      const int64_t from = -std::min(pooling.countedBefore[axis], window.pads[axis]),
                    to = std::min(window.inputs[axis] + pooling.countedAfter[axis],
                                  spanOf(axis, window.outputs[axis]));
      writer.alias(names[axis],
                   text("Axis<{}, {}, {}, {}, {}, {}, {}, {}>", window.inputs[axis],
                        window.outputs[axis], window.kernel[axis], window.strides[axis],
                        window.dilations[axis], window.pads[axis], from, to));
    }
  }

  Recipe &recipe;
  KernelWriter writer;
  const Geometry window;
  const Shape shape;
  const bool isChannelsLast;
  const int64_t lanes;
  int64_t height = 1, width = 1, threads = 0;
  bool isUnrolled = false;
};

} // namespace

void specializeDepthwise(Recipe &recipe, const Depthwise &layer) {
  const Layout &stored = layer.weight.layout;
  const Operand weight = layer.weight.with({stored.type,
                                            {1, stored.shape[0], 1, 1, stored.shape[3]},
                                            {0, stored.strides[0], 0, 0, stored.strides[3]},
                                            stored.offset,
                                            {}});
  auto isSuitable = [](const Operand &other) { return canSpecialize(other.layout); };
  if (!suits(layer.window, layer.input.layout, {layer.result, weight}) ||
      !std::ranges::all_of(layer.otherInputs, isSuitable))
    return;
  PatchWriter writer(recipe, {layer.window, {}, {}, 0, false}, layer.result,
                     PatchWriter::Direction::Forward);
  writer.setPadding(layer.padValue);
  std::vector tensors = {writer.likeResult(layer.result), writer.source(layer.input),
                         writer.inChunks(weight, 1)};
  for (const Operand &other : layer.otherInputs)
    tensors.push_back(writer.likeResult(other));
  writer.launch("depthwise", tensors, layer.finish, layer.otherInputs.size());
}

void specializePool(Recipe &recipe, const PoolWork &pool, const Operand &result,
                    const Operand &input, const Operand &taps) {
  if (!suits(pool.pooling.window, input.layout, {result}))
    return;
  PatchWriter writer(recipe, pool.pooling, result, PatchWriter::Direction::Forward);
  const float lowest = input.layout.type == ElementType::Bool ? 0 : -INFINITY;
  writer.setPadding(pool.pooling.isAverage ? pool.inputZero : lowest);
  std::vector tensors = {writer.likeResult(result), writer.source(input)};
  if (taps.buffer != Tensor::None) {
    tensors.push_back(writer.likeResult(taps));
    writer.launch("argMaxPool", tensors);
  } else if (!pool.pooling.isAverage) {
    writer.launch("maxPool", tensors);
  } else if (holdsFloats(result.layout.type)) {
    writer.launch("averagePool", tensors);
  } else {
    writer.launch("averagePool", tensors,
                  text("return RoundEven(x0 * {} + {});", literalFor(pool.outputScale),
                       literalFor(pool.outputZero)));
  }
}

void specializePoolGradient(Recipe &recipe, const Pooling &pooling, const Operand &result,
                            const Operand &gradient, const Operand &taps) {
  if (!suits(pooling.window, result.layout, {gradient, taps}))
    return;
  PatchWriter writer(recipe, pooling, result, PatchWriter::Direction::Backward);
  std::vector tensors = {writer.likeResult(result), writer.inChunks(gradient, 1)};
  if (!pooling.isAverage)
    tensors.push_back(writer.inChunks(taps, 1));
  writer.launch("poolGradient", tensors);
}

} // namespace nncc::cuda
