// The kernels that combine the elements along some axes.

#include "runtime/backends/cuda/Cuda.h"
#include "runtime/backends/cuda/Generic.h"
#include "runtime/backends/cuda/specialize/Specialize.h"
#include "runtime/kernels/Map.h"
#include "runtime/kernels/Reduce.h"

namespace nncc::cuda {

using enum Function;
using Argument = Program::Argument;

static constexpr Argument difference{Argument::Result, 0}, thirdInput{Argument::Input, 2};

static int64_t groupSize(const Call &call) {
  return elementCount(permuted(call.inputs[0].shape, call.axes()));
}

static std::vector<Operand> inputAndPivots(const Call &call) {
  Operand pivots = inputOf(call, 0);
  pivots.layout.shape = reducedShape(pivots.layout.shape, call.axes());
  return {inputOf(call, 0), pivots};
}

void planMapSum(Recipe &recipe, const Call &call) {
  const Program program = mapProgram(call);
  const Shape &sums = call.integers("sums");
  for (Piece &piece : piecesOf(call)) {
    for (Operand &result : piece.results)
      result.layout.shape = reducedShape(result.layout.shape, call.integers("axes"));
    if (piece.results[0].layout.elements() == 0)
      continue;
    recipe.specialize(
        [&] {
          specializeReduction(recipe,
                              {.statistic = totalsOf(Add, sums.size(), bodyOf(program, sums)),
                               .inputs = piece.inputs,
                               .results = piece.results});
        },
        [&] {
          for (size_t k = 0; k < sums.size(); ++k) {
            Program term = program;
            term.instructions.resize(sums[k] + 1);
            addGenericReduction(recipe, term, Add, piece.results[k], piece.inputs);
          }
        });
  }
}

void addReduction(Recipe &recipe, Function combiner, const Operand &result, const Operand &input,
                  int64_t divisor) {
  recipe.specialize(
      [&] {
        if (holdsFloats(input.layout.type))
          specializeReduction(recipe,
                              {totalsOf(combiner, 1, "return {x0};", divisor), {input}, {result}});
      },
      [&] {
        addGenericReduction(recipe, Program::of(Identity), combiner, result, {input}, divisor);
      });
}

void planReduce(Recipe &recipe, const Call &call) {
  addReduction(recipe, functionAt(call.integer("combiner")), outputOf(call), inputOf(call, 0),
               call.has("average") ? groupSize(call) : 1);
}

static void addGenericMoments(Recipe &recipe, const Call &call, const Operand &mean,
                              const Operand &variance) {
  Program square = Program::of(Sub);
  square.append(Mul, {difference, difference});
  const Operand input = inputOf(call, 0);
  addGenericReduction(recipe, Program::of(Identity), Add, mean, {input}, groupSize(call));
  addGenericReduction(recipe, square, Add, variance, {input, mean}, groupSize(call));
}

void planMoments(Recipe &recipe, const Call &call) {
  const Operand mean = outputOf(call, 0), variance = outputOf(call, 1);
  recipe.specialize(
      [&] { specializeReduction(recipe, {moments(), inputAndPivots(call), {mean, variance}}); },
      [&] { addGenericMoments(recipe, call, mean, variance); });
}

/// Rewrites each element by `program`, which also takes two statistics of the element's group.
static void addRewrite(Recipe &recipe, const Operand &result, Dims axes, const Statistic &statistic,
                       const std::vector<Operand> &inputs, const Program &program,
                       const std::function<void(const Operand &, const Operand &)> &addGeneric) {
  const Shape groups = reducedShape(result.layout.shape, axes);
  const Operand first = recipe.temporary(ElementType::F32, groups),
                second = recipe.temporary(ElementType::F32, groups);
  recipe.specialize(
      [&] {
        specializeReduction(recipe, {.statistic = statistic,
                                     .inputs = inputs,
                                     .results = {first, second},
                                     .rewrite = {{bodyOf(program), result}}});
      },
      [&] {
        addGeneric(first, second);
        addGenericMap(recipe, program, result, {inputs[0], first, second});
      });
}

void planNormalize(Recipe &recipe, const Call &call) {
  // The reciprocal is the same for a whole group, and so is computed once.
  constexpr Argument element{Argument::Input, 0}, centre{Argument::Input, 1};
  Program program;
  const bool centres = !call.has("uncentred");
  const Argument term = centres ? program.append(Sub, {element, centre}) : element;
  const Argument squares =
      centres ? thirdInput
              : program.append(Add, {program.append(Mul, {centre, centre}), thirdInput});
  Argument padded = program.append(Add, {squares, program.addLiteral(call.real("epsilon"))});
  Argument scale = program.append(Div, {program.addLiteral(1), program.append(Sqrt, {padded})});
  program.append(Mul, {term, scale});
  addRewrite(recipe, outputOf(call), call.axes(), moments(), inputAndPivots(call), program,
             [&](const Operand &mean, const Operand &variance) {
               addGenericMoments(recipe, call, mean, variance);
             });
}

void addSoftmax(Recipe &recipe, const Operand &result, const Operand &input, Dims axes,
                bool takesLog) {
  Program power = Program::of(Sub), program = power;
  Argument raised = power.append(Exp, {difference});
  if (takesLog) {
    program.append(Sub, {difference, program.append(Log, {thirdInput})});
  } else {
    program = power;
    program.append(Mul, {raised, program.append(Div, {program.addLiteral(1), thirdInput})});
  }
  addRewrite(recipe, result, axes, exponentials(), {input}, program,
             [&](const Operand &largest, const Operand &total) {
               addGenericReduction(recipe, Program::of(Identity), Max, largest, {input});
               addGenericReduction(recipe, power, Add, total, {input, largest});
             });
}

void planSoftmax(Recipe &recipe, const Call &call) {
  addSoftmax(recipe, outputOf(call), inputOf(call, 0), call.axes(), call.has("log"));
}

} // namespace nncc::cuda
