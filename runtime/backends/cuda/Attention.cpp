// Attention a block of queries at a time, so that its scores stay in the GPU's cache. The products
// are the library's, which has the tensor cores.

#include "runtime/kernels/Attention.h"
#include "runtime/backends/cuda/Cuda.h"
#include "runtime/core/Range.h"

namespace nncc::cuda {

using enum Attention::Input;
using enum Function;
using Argument = Program::Argument;

/// Zeroes the results of the queries whose `witness` is NaN or, failing that, minus infinity.
static void addGuard(Recipe &recipe, const Operand &result, const Operand &witness, bool isForNan) {
  constexpr Argument value{Argument::Input, 0}, sign{Argument::Input, 1};
  Program program;
  const Argument isGuarded = isForNan
                                 ? program.append(NotEqual, {sign, sign})
                                 : program.append(Equal, {sign, program.addLiteral(-INFINITY)});
  program.append(Select, {isGuarded, program.addLiteral(0), value});
  addMap(recipe, program, result, {result, witness});
}

/// `operands` are the queries, the keys transposed, the values and the terms.
static void addBlock(Recipe &recipe, const Attention &attention, const Operand &result,
                     std::span<const Operand> operands) {
  const size_t column = attention.batch.size() + 1;
  Shape shape = result.layout.shape;
  shape[column] = attention.keys;
  const Operand scores = recipe.temporary(ElementType::F32, shape);
  addProduct(recipe, scores, operands[Queries], operands[Keys]);
  if (!attention.program.instructions.empty()) {
    std::vector inputs = {scores};
    inputs.insert(inputs.end(), operands.begin() + FirstTerm, operands.end());
    addMap(recipe, attention.program, scores, inputs);
  }

  const ElementType type = operands[Values].layout.type;
  const Operand weights = type == ElementType::F32 ? scores : recipe.temporary(type, shape);
  Operand witness = weights.sliced(column, 0, 1);
  if (attention.guard == Attention::SeesNoKey) {
    witness = recipe.temporary(ElementType::F32, witness.layout.shape);
    addReduction(recipe, Max, witness, scores);
  }
  addSoftmax(recipe, weights, scores, Shape{static_cast<int64_t>(column)});
  addProduct(recipe, result, weights, operands[Values]);
  if (attention.guard != Attention::None)
    addGuard(recipe, result, witness, attention.guard == Attention::AnyNan);
}

void planAttention(Recipe &recipe, const Call &call) {
  const Attention attention(call);
  const size_t row = attention.batch.size();
  if (attention.keys == 0)
    return addProduct(recipe, outputOf(call), inputOf(call, Queries).sliced(row + 1, 0, 0),
                      inputOf(call, Values));

  Shape swap = rowMajorOrder(row + 2), scores = call.outputs[0].shape;
  std::swap(swap[row], swap[row + 1]);
  scores.back() = attention.keys;
  std::vector<Operand> whole;
  whole.reserve(call.inputs.size());
  for (size_t input = 0; input < call.inputs.size(); ++input)
    whole.push_back(input < FirstTerm
                        ? asMatrices(recipe, inputOf(call, input), factorTypeFor(recipe.precision))
                        : inputOf(call, input).broadcastTo(scores));
  whole[Keys].layout = whole[Keys].layout.transposed(swap);

  // Fewer queries would leave the library's tiles partly empty.
  constexpr int64_t mostScores = 1 << 23, fewestQueries = 128;
  const int64_t blocks = ceilDiv(elementCount(scores), mostScores);
  const int64_t atOnce = ceilDiv(attention.queries, blocks * fewestQueries) * fewestQueries;
  forEachPart({0, attention.queries}, atOnce, [&](Range queries) {
    std::vector<Operand> parts = whole;
    for (size_t input = 0; input < parts.size(); ++input)
      if (input != Keys && input != Values)
        parts[input] = parts[input].sliced(row, queries.begin, queries.size());
    recipe.withOwnTemporaries([&] {
      addBlock(recipe, attention, outputOf(call).sliced(row, queries.begin, queries.size()), parts);
    });
  });
}

} // namespace nncc::cuda
