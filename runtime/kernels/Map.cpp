#include "runtime/kernels/Map.h"

#include "runtime/core/Copy.h"
#include "runtime/kernels/Concat.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Reduce.h"

namespace nncc {

size_t pieceCount(const Call &call) {
  int64_t count = call.has("pieces") ? call.integer("pieces") : 1;
  require(count >= 1 && count <= std::ssize(call.inputs), "{} inputs cannot hold {} pieces",
          call.inputs.size(), count);
  return count;
}

Program mapProgram(const Call &call) {
  return Program::decode(call.attribute("program"), call.inputs.size() - pieceCount(call) + 1);
}

Shape mapShape(const Call &call) {
  std::span inputs(call.inputs);
  size_t pieces = pieceCount(call);
  Shape first = call.has("pieces") ? joinedShape(inputs.first(pieces), call.axis("piece_axis"))
                                   : inputs[0].shape;
  Shape shape = first;
  for (const Layout &input : inputs.subspan(pieces))
    shape = broadcastShapes(shape, input.shape);
  if (call.has("pieces") && shape != first)
    fail("the pieces join to {}, not to {}", formatShape(first), formatShape(shape));
  elementCount(shape);
  return shape;
}

bool computesInFloat(const Call &call) {
  auto isFloat = [](const Layout &operand) { return holdsFloats(operand.type); };
  return std::ranges::any_of(call.inputs, isFloat) || isFloat(call.outputs[0]) ||
         !call.attribute("program").floats.empty();
}

bool isCopy(const Call &call) {
  return call.kernel == kernels::map.name && call.inputs.size() == 1 &&
         call.inputs[0].type == call.outputs[0].type &&
         mapProgram(call) == Program::of(Function::Identity);
}

std::vector<Layout> broadcastOperands(const Call &call) {
  Shape shape = mapShape(call);
  std::vector<Layout> operands = call.outputs;
  operands.insert(operands.end(), call.inputs.begin(), call.inputs.end());
  for (Layout &operand : operands) {
    operand = operand.broadcastTo(shape);
    operand.offset = 0;
  }
  if (call.has("pieces")) {
    size_t axis = call.axis("piece_axis");
    int64_t start = 0;
    for (size_t i = 0; i < pieceCount(call); start += call.inputs[i++].shape[axis]) {
      Layout &piece = operands[call.outputs.size() + i];
      piece.offset = checkedMul(-start, piece.strides[axis]);
    }
  }
  return operands;
}

std::vector<MapPart> splitAtPieces(const Call &call) {
  std::vector<Layout> operands = broadcastOperands(call);
  size_t pieces = pieceCount(call), outputs = call.outputs.size(), rank = operands[0].rank();
  std::vector<MapPart> parts(pieces);
  Shape starts(rank);
  for (size_t piece = 0; piece < pieces; ++piece) {
    MapPart &part = parts[piece];
    part.sources = {piece};
    for (size_t input = pieces; input < call.inputs.size(); ++input)
      part.sources.push_back(input);
    part.operands.assign(operands.begin(), operands.begin() + outputs);
    for (size_t input : part.sources)
      part.operands.push_back(operands[outputs + input]);
    if (pieces > 1) {
      const Shape &sizes = call.inputs[piece].shape;
      for (Layout &operand : part.operands)
        operand = operand.sliced(starts, Shape(rank, 1), sizes);
      size_t axis = call.axis("piece_axis");
      starts[axis] += sizes[axis];
    }
  }
  return parts;
}

static void checkProgram(const Program &program, bool inFloat) {
  require(!program.instructions.empty(), "the program is empty");
  for (const Program::Instruction &instruction : program.instructions)
    require((inFloat ? isDefinedOnFloats : isDefinedOnIntegers)(instruction.function),
            "'{}' is not defined on {}", nameOf(instruction.function),
            inFloat ? "floats" : "integers");
}

template <typename T>
static T evaluateAt(const Program &program, const MapPart &part, const Buffers &buffers,
                    Dims index) {
  std::span inputs = std::span(part.operands).last(part.sources.size());
  std::array<T, Program::maxValues> values{};
  for (size_t i = 0; i < inputs.size(); ++i)
    values[i] = load<T>(inputs[i].type, buffers.inputs[part.sources[i]],
                        inputs[i].offset + inputs[i].offsetOf(index));
  return program.evaluate<T>(values);
}

static Contract checkMap(const Call &call) {
  checkProgram(mapProgram(call), computesInFloat(call));
  Contract contract{{{call.outputs[0].type, mapShape(call)}}};
  for (size_t i = call.has("pieces") ? pieceCount(call) : 0; i < call.inputs.size(); ++i)
    contract.overwritable.push_back(i);
  contract.work = isCopy(call) ? Work::Copy : Work::Elements;
  return contract;
}

template <typename T>
static void mapAs(const Call &call, const Buffers &buffers) {
  if (call.outputs[0].elements() == 0)
    return;
  Program program = mapProgram(call);
  for (MapPart &part : splitAtPieces(call)) {
    coalesce(part.operands, 1);
    const Layout &output = part.operands[0];
    forEachIndex(output.shape, [&](Dims index) {
      store(output.type, buffers.outputs[0], output.offset + output.offsetOf(index),
            evaluateAt<T>(program, part, buffers, index));
    });
  }
}

static void runMap(const Call &call, const Buffers &buffers) {
  if (isCopy(call))
    copyElements(buffers.inputs[0], call.inputs[0], buffers.outputs[0], call.outputs[0]);
  else if (computesInFloat(call))
    mapAs<float>(call, buffers);
  else
    mapAs<int64_t>(call, buffers);
}

static Reaches reachMap(const Call &call, size_t axis) {
  if (call.has("pieces") && axis == call.axis("piece_axis"))
    return std::nullopt;
  return reachByBroadcasting(call, axis);
}

static Contract checkMapSum(const Call &call) {
  Program program = mapProgram(call);
  checkProgram(program, /*inFloat=*/true);
  Shape shape = mapShape(call);
  const Shape &axes = call.axes(shape.size()), &sums = call.integers("sums");
  require(!call.has("pieces") || std::ranges::count(axes, call.integer("piece_axis")) == 0,
          "cannot sum along the axis that joins the pieces");
  require(!sums.empty() && sums.size() <= Program::maxValues, "expected 1 to {} sums, got {}",
          Program::maxValues, sums.size());
  for (int64_t sum : sums)
    require(sum >= 0 && sum < std::ssize(program.instructions),
            "the program has no instruction {} to sum", sum);
  return {std::vector(sums.size(), Contract::Result{ElementType::F32, reducedShape(shape, axes)})};
}

static void runMapSum(const Call &call, const Buffers &buffers) {
  if (elementCount(mapShape(call)) == 0) {
    for (size_t k = 0; k < call.outputs.size(); ++k)
      std::fill_n(buffers.output(k), call.outputs[k].elements(), 0);
    return;
  }
  for (const MapPart &part : splitAtPieces(call))
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      Program term = mapProgram(call);
      term.instructions.resize(call.integers("sums")[k] + 1);
      const Layout &output = part.operands[k];
      forEachGroup(output.shape, call.integers("axes"), [&](Dims first, auto forEachMember) {
        double sum = 0;
        forEachMember([&](Dims member) { sum += evaluateAt<float>(term, part, buffers, member); });
        buffers.output(k)[output.offset + output.offsetOf(first)] = sum;
      });
    }
}

constexpr Kernel kernels::map = {
    .name = "map",
    .minInputs = 1,
    .maxInputs = anyInputCount,
    .attributes = {"program", "pieces", "piece_axis"},
    .check = checkMap,
    .reference = runMap,
    .reach = reachMap,
    .writesSlices = true,
};
constexpr Kernel kernels::mapSum = {
    .name = "map_sum",
    .minInputs = 1,
    .maxInputs = anyInputCount,
    .attributes = {"program", "pieces", "piece_axis", "axes", "sums"},
    .check = checkMapSum,
    .reference = runMapSum,
};

} // namespace nncc
