#include "runtime/backends/cuda/specialize/KernelWriter.h"

#include "runtime/backends/cuda/specialize/Specialize.h"

#include <numeric>

namespace nncc::cuda {

std::string listOf(size_t count, const std::function<std::string(size_t)> &item) {
  std::string list;
  for (size_t i = 0; i < count; ++i)
    list += (i > 0 ? ", " : "") + item(i);
  return list;
}

bool canSpecialize(const Layout &operand) {
  constexpr int64_t most = 1 << 30;
  auto [first, end] = operand.byteRange();
  return operand.elements() > 0 && operand.elements() <= most &&
         (end - first) / sizeOf(operand.type) <= most;
}

std::string literalFor(float value) {
  if (std::isnan(value))
    return "NAN";
  if (std::isinf(value))
    return value < 0 ? "-INFINITY" : "INFINITY";
  // The shortest digits that give the same float, always with a point.
  return text("{:#}f", value);
}

static std::string statementsOf(const Program &program) {
  static constexpr const char *names[] = {
#define FUNCTION(Name, mnemonic, arity, value) #Name,
#include "runtime/core/Functions.def"
  };
  std::string statements;
  for (size_t number = 0; const Program::Instruction &instruction : program.instructions) {
    auto spell = [&](size_t i) {
      auto [kind, index] = instruction.arguments[i];
      if (kind == Program::Argument::Literal)
        return literalFor(program.literals[index]);
      return text("{}{}", kind == Program::Argument::Input ? 'x' : 't', index);
    };
    statements +=
        text("const float t{} = {}({}); ", number++, names[static_cast<int>(instruction.function)],
             listOf(instruction.arguments.size(), spell));
  }
  return statements;
}

std::string bodyOf(const Program &program) {
  return text("{}return t{};", statementsOf(program), program.instructions.size() - 1);
}

std::string bodyOf(const Program &program, Dims results) {
  return text("{}return {{{}}};", statementsOf(program),
              listOf(results.size(), [&](size_t i) { return text("t{}", results[i]); }));
}

static std::string numbersOf(Dims values) {
  return text("Numbers<{}>",
              listOf(values.size(), [&](size_t i) { return text("{}", values[i]); }));
}

KernelWriter::KernelWriter(const Recipe &recipe, const char *header, int blockThreads)
    : recipe(recipe), header(header), blockThreads(blockThreads) {
  constant("blockThreads", blockThreads);
}

void KernelWriter::constant(const char *name, int64_t value) {
  members += text("  static constexpr int {} = {};\n", name, value);
}

void KernelWriter::alias(const char *name, const std::string &type) {
  members += text("  using {} = {};\n", name, type);
}

void KernelWriter::function(const std::string &result, const char *name, size_t parameters,
                            const std::string &body) {
  members += text("  static __forceinline__ {} {}({}) {{ {} }}\n", result, name,
                  listOf(parameters, [](size_t i) { return text("auto x{}", i); }), body);
}

int64_t KernelWriter::grid(const char *name, Dims shape, Dims steps) {
  Shape counts;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    counts.push_back(ceilDiv(shape[axis], steps[axis]));
  alias(name, text("Grid<{}, {}>", numbersOf(counts), numbersOf(steps)));
  return elementCount(counts);
}

static int64_t strideAlong(const Layout &layout, size_t axis) {
  return layout.shape[axis] > 1 ? layout.strides[axis] : 0;
}

static int64_t strideWithin(const Layout &layout, Run run) {
  return run.count > 1 ? strideAlong(layout, run.axis) : 0;
}

/// The most elements in one access, given where a tile's vectors may start.
int64_t KernelWriter::vectorWidth(const Operand &operand, TileShape tile) const {
  const Layout &layout = operand.layout;
  const Run along = strideWithin(layout, tile.lanes) == 1 ? tile.lanes : tile.rows;
  if (strideWithin(layout, along) != 1)
    return 1;
  int64_t width = std::gcd(along.count, recipe.alignmentOf(operand) / sizeOf(layout.type));
  for (size_t axis = 0; axis < layout.rank(); ++axis)
    if (axis != along.axis)
      width = std::gcd(width, strideAlong(layout, axis));
  return width;
}

std::string KernelWriter::tensor(const Operand &operand, TileShape tile) {
  static constexpr const char *elements[] = {"float",   "Boolean",  "int8_t",  "uint8_t",
                                             "int16_t", "uint16_t", "int32_t", "uint32_t",
                                             "int64_t", "Bfloat",   "Half"};
  static_assert(std::size(elements) == static_cast<size_t>(lastElementType) + 1);
  const Layout &layout = operand.layout;
  Shape strides;
  for (size_t axis = 0; axis < layout.rank(); ++axis)
    strides.push_back(strideAlong(layout, axis));
  const std::string arrangement =
      text("{}, Run<{}, {}>, Run<{}, {}>", numbersOf(strides), tile.rows.count,
           strideWithin(layout, tile.rows), tile.lanes.count, strideWithin(layout, tile.lanes));
  if (operand.buffer == Tensor::None)
    return text("\n      Numbering<{}, {}>()", layout.offset, arrangement);

  arguments.push_back(operand);
  // A seed must keep all its bits.
  const char *value = layout.type == ElementType::I64 ? "int64_t" : "float";
  return text("\n      Tensor<{}, {}, {}, {}>{{addresses.at[{}]}}",
              elements[static_cast<int>(layout.type)], value, arrangement,
              vectorWidth(operand, tile), arguments.size() - 1);
}

std::string KernelWriter::tensors(std::span<const Operand> operands, TileShape tile) {
  return listOf(operands.size(), [&](size_t i) { return tensor(operands[i], tile); });
}

Specialized KernelWriter::finish(const std::string &statements, int64_t threads,
                                 bool needsRegisters) {
  return {text("#include \"runtime/backends/cuda/specialize/device/{}\"\n"
               "namespace nncc::device {{\n"
               "struct Problem {{\n{}}};\n"
               "extern \"C\" __global__ void __launch_bounds__({}{}) nnccKernel(Addresses<{}> "
               "addresses) {{\n  {}\n}}\n}}\n",
               header, members, blockThreads, needsRegisters ? ", 2" : "", arguments.size(),
               statements),
          {static_cast<int>(ceilDiv(threads, blockThreads)), blockThreads},
          std::move(arguments)};
}

} // namespace nncc::cuda
