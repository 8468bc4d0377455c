#include "runtime/backends/cuda/Generic.h"

namespace nncc::cuda {

using enum Function;
using Argument = Program::Argument;

static Code compile(const Program &program, size_t inputs) {
  static_assert(Code::mostValues == Program::maxValues);
  Code code{static_cast<int>(inputs), static_cast<int>(program.literals.size()),
            static_cast<int>(program.instructions.size())};
  std::ranges::copy(program.literals, code.literals.begin());
  for (size_t i = 0; const auto &[function, arguments] : program.instructions) {
    Code::Instruction &instruction = code.instructions[i++] = {function, {}};
    std::ranges::transform(arguments, instruction.arguments.begin(), [&](Argument argument) {
      return argument.index + (argument.kind == Argument::Input ? 0
                               : argument.kind == Argument::Literal
                                   ? code.inputs
                                   : code.inputs + code.literalCount);
    });
  }
  return code;
}

bool needsFloats(const Program &program, std::span<const Operand> operands) {
  return !program.literals.empty() || std::ranges::any_of(operands, [](const Operand &operand) {
    return holdsFloats(operand.layout.type);
  });
}

/// Calls `body<T, lanes>()` with the type that a program computes in. The lanes take equal parts of
/// the grid's last axis, so that neighbouring threads still read neighbouring memory.
static void withLanes(bool isFloat, Grid &grid, std::span<Tensor> tensors, auto body) {
  int64_t &size = grid.sizes[grid.rank - 1];
  if (!isFloat)
    return body.template operator()<int64_t, 1>();
  if (size % floatLanes != 0)
    return body.template operator()<float, 1>();
  size /= floatLanes;
  for (Tensor &tensor : tensors)
    tensor.step = size * tensor.strides[grid.rank - 1];
  body.template operator()<float, floatLanes>();
}

void addGenericMap(Recipe &recipe, const Program &program, const Operand &result,
                   std::vector<Operand> inputs) {
  if (result.layout.elements() == 0)
    return;
  Code code = compile(program, inputs.size());
  inputs.insert(inputs.begin(), result);
  for (Operand &operand : inputs)
    operand.layout = operand.layout.broadcastTo(result.layout.shape);
  std::array<Tensor, Code::mostValues> tensors;
  Grid grid = shareGrid(inputs, tensors);
  withLanes(needsFloats(program, inputs), grid, tensors, [&]<typename T, int lanes>() {
    recipe.launch(MapWork<T, lanes>{tensors, grid, code}, result.layout.elements() / lanes);
  });
}

template <typename T>
static T identityOf(Function combiner, ElementType type) {
  float identity = combiner == Add   ? 0
                   : combiner == Mul ? 1
                   : combiner == Min ? INFINITY
                                     : -INFINITY;
  // Storing it brings it into the type's range.
  int64_t stored = 0;
  store(type, &stored, 0, type == ElementType::Bool ? std::max(identity, 0.0f) : identity);
  return load<T>(type, &stored, 0);
}

/// One launch, in which each result has `parts` threads that write `partStep` apart.
static void addPartialReduction(Recipe &recipe, const Program &program, Function combiner,
                                std::vector<Operand> operands, const Shape &shape, int64_t parts,
                                int64_t partStep, int64_t divisor) {
  const Layout result = operands[0].layout;
  for (Operand &operand : operands)
    operand.layout = operand.layout.broadcastTo(shape);
  // The first input sets the order, since the result is much smaller.
  std::swap(operands[0], operands[1]);
  separateAxes(operands, result.shape);
  std::swap(operands[0], operands[1]);
  const Layout &input = operands[1].layout;
  std::array<Tensor, Code::mostValues> tensors;
  std::ranges::transform(operands, tensors.begin(), &Operand::tensor);
  Grid grid{static_cast<int>(input.rank())};
  std::ranges::transform(input.shape, grid.sizes.begin(),
                         [](int64_t size) { return std::max<int64_t>(size, 1); });
  withLanes(needsFloats(program, operands), grid, tensors, [&]<typename T, int lanes>() {
    ReduceWork<T, lanes> work{
        tensors,
        grid,
        compile(program, operands.size() - 1),
        combiner,
        std::abs(input.strides.back()) == 1,
        identityOf<T>(combiner, std::is_integral_v<T> ? input.type : ElementType::F32),
        result.elements(),
        elementCount(shape) / result.elements() / lanes,
        parts,
        std::is_integral_v<T> ? std::max<int64_t>(divisor, 1) : divisor};
    work.tensors[0].step = partStep;
    work.tensors[0].end += (parts - 1) * partStep * sizeOf(result.type);
    recipe.launch(work, work.results * parts);
  });
}

void addGenericReduction(Recipe &recipe, const Program &program, Function combiner,
                         const Operand &result, std::vector<Operand> inputs, int64_t divisor) {
  Shape shape = result.layout.shape;
  for (const Operand &input : inputs)
    shape = broadcastShapes(shape, input.layout.shape);
  // Enough threads to fill a GPU, each with enough to do.
  constexpr int64_t plentyOfThreads = 1 << 18, leastEach = 32;
  int64_t results = result.layout.elements(),
          parts = std::min(plentyOfThreads / results, elementCount(shape) / results / leastEach);
  if (parts < 2) {
    inputs.insert(inputs.begin(), result);
    return addPartialReduction(recipe, program, combiner, inputs, shape, 1, 0, divisor);
  }
  Shape withParts = result.layout.shape;
  withParts.insert(withParts.begin(), parts);
  Operand partial = recipe.temporary(needsFloats(program, inputs) || holdsFloats(result.layout.type)
                                         ? ElementType::F32
                                         : ElementType::I64,
                                     withParts),
          first = partial.with(*partial.sliced(0, 0, 1).layout.reshaped(result.layout.shape));
  inputs.insert(inputs.begin(), first);
  addPartialReduction(recipe, program, combiner, inputs, shape, parts, results, 1);
  withParts[0] = 1;
  addGenericReduction(recipe, Program::of(Identity), combiner,
                      result.with(result.layout.broadcastTo(withParts)), {partial}, divisor);
}

Grid shareGrid(std::vector<Operand> operands, std::span<Tensor> tensors) {
  coalesce(operands);
  std::ranges::transform(operands, tensors.begin(), &Operand::tensor);
  Grid grid{static_cast<int>(operands[0].layout.rank())};
  std::ranges::copy(operands[0].layout.shape, grid.sizes.begin());
  return grid;
}

Lines shareLines(std::vector<Operand> operands, size_t axis, std::span<Tensor> tensors) {
  const std::vector<Operand> whole = operands;
  for (Operand &operand : operands)
    operand.layout.shape[axis] = 1;
  Lines lines{shareGrid(operands, tensors), whole[0].layout.shape[axis]};
  Shape order = whole[0].layout.order();
  lines.inner = elementCount(
      permuted(whole[0].layout.shape, {std::ranges::find(order, axis) + 1, order.end()}));
  for (size_t i = 0; i < whole.size(); ++i) {
    Tensor &tensor = tensors[i];
    tensor.step = whole[i].layout.strides[axis];
    int64_t reach = (whole[i].layout.shape[axis] - 1) * tensor.step * sizeOf(tensor.type);
    (tensor.step < 0 ? tensor.lowest : tensor.end) += reach;
  }
  return lines;
}

} // namespace nncc::cuda
