// Elementwise programs, and the kernels that are such programs with a little more.

#include "runtime/backends/cuda/Cuda.h"
#include "runtime/backends/cuda/Generic.h"
#include "runtime/backends/cuda/specialize/Specialize.h"
#include "runtime/kernels/Map.h"

namespace nncc::cuda {

/// Whether computing in float32, as specialized kernels do, gives the program's own results.
static bool suitsFloats(const Program &program, const Operand &result,
                        std::span<const Operand> inputs) {
  if (needsFloats(program, inputs) || holdsFloats(result.layout.type))
    return true;
  const ElementType type = result.layout.type;
  return program == Program::of(Function::Identity) && inputs[0].layout.type == type &&
         sizeOf(type) < sizeOf(ElementType::F32);
}

void addMap(Recipe &recipe, const Program &program, const Operand &result,
            const std::vector<Operand> &inputs) {
  recipe.specialize(
      [&] {
        if (suitsFloats(program, result, inputs))
          specializeMap(recipe, bodyOf(program), result, inputs);
      },
      [&] { addGenericMap(recipe, program, result, inputs); });
}

void addCopy(Recipe &recipe, const Operand &result, const Operand &input) {
  addMap(recipe, Program::of(Function::Identity), result, {input});
}

Operand arranged(Recipe &recipe, const Operand &operand, ElementType type, Dims order) {
  if (operand.layout.type == type && operand.layout.isDense(order))
    return operand;
  Operand copy = recipe.temporary(type, operand.layout.shape, order);
  addCopy(recipe, copy, operand);
  return copy;
}

std::vector<Piece> piecesOf(const Call &call) {
  std::vector<Piece> pieces;
  for (const MapPart &part : splitAtPieces(call)) {
    Piece &piece = pieces.emplace_back();
    for (size_t i = 0; i < call.outputs.size(); ++i)
      piece.results.push_back({Tensor::Output, i, part.operands[i]});
    for (size_t i = 0; i < part.sources.size(); ++i)
      piece.inputs.push_back(
          {Tensor::Input, part.sources[i], part.operands[call.outputs.size() + i]});
  }
  return pieces;
}

void planMap(Recipe &recipe, const Call &call) {
  for (const auto &[results, inputs] : piecesOf(call))
    addMap(recipe, mapProgram(call), results[0], inputs);
}

void planConcat(Recipe &recipe, const Call &call) {
  size_t axis = call.axis();
  int64_t start = 0;
  for (size_t i = 0; i < call.inputs.size(); start += call.inputs[i++].shape[axis])
    addCopy(recipe, outputOf(call).sliced(axis, start, call.inputs[i].shape[axis]),
            inputOf(call, i));
}

void planDropout(Recipe &recipe, const Call &call) {
  const Shape &shape = call.outputs[0].shape;
  const Operand result = outputOf(call), input = inputOf(call, 0),
                seed = inputOf(call, 1).broadcastTo(shape),
                numbering{Tensor::None, 0, Layout::rowMajor(ElementType::F32, shape)};
  const int64_t stream = call.integer("stream");
  const float probability = call.real("probability");
  recipe.specialize(
      [&] {
        std::string body = text("return Dropout(x1, {}ULL, {})(x0, x2, 0);",
                                static_cast<uint64_t>(stream), literalFor(probability));
        specializeMap(recipe, body, result, {input, seed, numbering});
      },
      [&] {
        DropoutWork work{{}, {}, stream, probability};
        work.grid = shareGrid({result, input, seed, numbering}, work.tensors);
        recipe.launch(work, elementCount(shape));
      });
}

} // namespace nncc::cuda
