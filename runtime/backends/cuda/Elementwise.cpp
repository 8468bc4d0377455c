// Elementwise programs and reductions, and the kernels that are made of those.

#include "runtime/backends/cuda/Cuda.h"
#include "runtime/kernels/Map.h"
#include "runtime/kernels/Reduce.h"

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

static bool needsFloats(const Program &program, std::span<const Operand> operands) {
  return !program.literals.empty() || std::ranges::any_of(operands, [](const Operand &operand) {
    return operand.layout.type == ElementType::F32;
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

void addMap(Sequence &sequence, const Program &program, const Operand &result,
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
    sequence.launch(MapWork<T, lanes>{tensors, grid, code}, result.layout.elements() / lanes);
  });
}

void addCopy(Sequence &sequence, const Operand &result, const Operand &input) {
  addMap(sequence, Program::of(Identity), result, {input});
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

/// Gives operands of one shape the kept axes and then the reduced ones, each merged where they can
/// be.
static void separateAxes(std::span<Operand> operands, Dims resultShape) {
  std::vector<Layout> kept, reduced;
  for (const Operand &operand : operands) {
    kept.push_back(operand.layout);
    kept.back().shape.assign(resultShape.begin(), resultShape.end());
    reduced.push_back(operand.layout);
    for (size_t axis = 0; axis < resultShape.size(); ++axis)
      if (resultShape[axis] > 1)
        reduced.back().shape[axis] = 1;
  }
  // The first input sets the order, since the result is much smaller.
  for (std::vector<Layout> *layouts : {&kept, &reduced}) {
    std::swap(layouts->front(), (*layouts)[1]);
    coalesce(*layouts, 1);
    std::swap(layouts->front(), (*layouts)[1]);
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    Layout &layout = operands[i].layout = kept[i];
    layout.shape.insert(layout.shape.end(), reduced[i].shape.begin(), reduced[i].shape.end());
    layout.strides.insert(layout.strides.end(), reduced[i].strides.begin(),
                          reduced[i].strides.end());
  }
}

/// One launch, in which each result has `parts` threads that write `partStep` apart.
static void addPartialReduction(Recipe &recipe, const Program &program, Function combiner,
                                std::vector<Operand> operands, const Shape &shape, int64_t parts,
                                int64_t partStep, int64_t divisor) {
  const Layout result = operands[0].layout;
  for (Operand &operand : operands)
    operand.layout = operand.layout.broadcastTo(shape);
  separateAxes(operands, result.shape);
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

void addReduction(Recipe &recipe, const Program &program, Function combiner, const Operand &result,
                  std::vector<Operand> inputs, int64_t divisor) {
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
  Operand partial = recipe.temporary(needsFloats(program, inputs) ||
                                             result.layout.type == ElementType::F32
                                         ? ElementType::F32
                                         : ElementType::I64,
                                     withParts),
          first = partial.with(*partial.sliced(0, 0, 1).layout.reshaped(result.layout.shape));
  inputs.insert(inputs.begin(), first);
  addPartialReduction(recipe, program, combiner, inputs, shape, parts, results, 1);
  withParts[0] = 1;
  addReduction(recipe, Program::of(Identity), combiner,
               result.with(result.layout.broadcastTo(withParts)), {partial}, divisor);
}

/// The operands of each piece of a map, with the results first.
static std::vector<std::vector<Operand>> piecesOf(const Call &call) {
  std::vector<std::vector<Operand>> pieces;
  for (const MapPart &part : splitAtPieces(call)) {
    std::vector<Operand> &operands = pieces.emplace_back();
    for (size_t i = 0, outputs = call.outputs.size(); i < part.operands.size(); ++i)
      operands.push_back(i < outputs
                             ? Operand{Tensor::Output, i, part.operands[i]}
                             : Operand{Tensor::Input, part.sources[i - outputs], part.operands[i]});
  }
  return pieces;
}

void planMap(Recipe &recipe, const Call &call) {
  for (const std::vector<Operand> &operands : piecesOf(call))
    addMap(recipe, mapProgram(call), operands[0], {operands.begin() + 1, operands.end()});
}

void planMapSum(Recipe &recipe, const Call &call) {
  for (const std::vector<Operand> &operands : piecesOf(call))
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      Program term = mapProgram(call);
      term.instructions.resize(call.integers("sums")[k] + 1);
      Operand result = operands[k];
      result.layout.shape = reducedShape(result.layout.shape, call.integers("axes"));
      if (result.layout.elements() > 0)
        addReduction(recipe, term, Add, result,
                     {operands.begin() + call.outputs.size(), operands.end()});
    }
}

void planConcat(Recipe &recipe, const Call &call) {
  size_t axis = call.axis();
  int64_t start = 0;
  for (size_t i = 0; i < call.inputs.size(); start += call.inputs[i++].shape[axis])
    addCopy(recipe, outputOf(call).sliced(axis, start, call.inputs[i].shape[axis]),
            inputOf(call, i));
}

static int64_t groupSize(const Call &call) {
  return elementCount(permuted(call.inputs[0].shape, call.axes()));
}

void planReduce(Recipe &recipe, const Call &call) {
  addReduction(recipe, Program::of(Identity), functionAt(call.integer("combiner")), outputOf(call),
               {inputOf(call, 0)}, call.has("average") ? groupSize(call) : 1);
}

/// A float for each group of the input.
static Operand oneForEachGroup(Recipe &recipe, const Call &call) {
  return recipe.temporary(ElementType::F32, reducedShape(call.inputs[0].shape, call.axes()));
}

static constexpr Argument difference{Argument::Result, 0}, thirdInput{Argument::Input, 2};

static void addMoments(Recipe &recipe, const Call &call, const Operand &mean,
                       const Operand &variance) {
  Program square = Program::of(Sub);
  square.append(Mul, {difference, difference});
  addReduction(recipe, Program::of(Identity), Add, mean, {inputOf(call, 0)}, groupSize(call));
  addReduction(recipe, square, Add, variance, {inputOf(call, 0), mean}, groupSize(call));
}

void planMoments(Recipe &recipe, const Call &call) {
  addMoments(recipe, call, outputOf(call, 0), outputOf(call, 1));
}

void planNormalize(Recipe &recipe, const Call &call) {
  Operand mean = oneForEachGroup(recipe, call), variance = oneForEachGroup(recipe, call);
  addMoments(recipe, call, mean, variance);
  Program program = Program::of(Sub);
  Argument padded = program.append(Add, {thirdInput, program.addLiteral(call.real("epsilon"))});
  program.append(Div, {difference, program.append(Sqrt, {padded})});
  addMap(recipe, program, outputOf(call), {inputOf(call, 0), mean, variance});
}

void planSoftmax(Recipe &recipe, const Call &call) {
  Operand input = inputOf(call, 0), largest = oneForEachGroup(recipe, call),
          total = oneForEachGroup(recipe, call);
  Program power = Program::of(Sub), result = power;
  Argument raised = power.append(Exp, {difference});
  addReduction(recipe, Program::of(Identity), Max, largest, {input});
  addReduction(recipe, power, Add, total, {input, largest});
  if (call.has("log"))
    result.append(Sub, {difference, result.append(Log, {thirdInput})});
  else
    (result = power).append(Div, {raised, thirdInput});
  addMap(recipe, result, outputOf(call), {input, largest, total});
}

void planDropout(Recipe &recipe, const Call &call) {
  const Shape &shape = call.outputs[0].shape;
  Operand seed = inputOf(call, 1),
          numbering{Tensor::None, 0, Layout::rowMajor(ElementType::F32, shape)};
  DropoutWork work{{}, {}, call.integer("stream"), call.real("probability")};
  work.grid = shareGrid(std::array{outputOf(call), inputOf(call, 0),
                                   seed.with(seed.layout.broadcastTo(shape)), numbering},
                        work.tensors);
  recipe.launch(work, elementCount(shape));
}

} // namespace nncc::cuda
