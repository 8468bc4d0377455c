#include "runtime/backends/cpu/conv/Activation.h"

#include "runtime/backends/cpu/Vector.h"

#include <cmath>

namespace nncc::cpu::conv {

Activation::Activation(const Program &program) {
  if (program.instructions.empty())
    return;
  const Program::Instruction &only = program.instructions[0];
  function = only.function;
  for (size_t i = 1; i < only.arguments.size(); ++i)
    literals[i - 1] = program.literals[only.arguments[i].index];
  if (function == Function::Relu) {
    function = Function::Clip;
    literals = {0, INFINITY};
  }
}

void Activation::applyTo(float *values, int64_t count) const {
  constexpr int64_t longestRun = 512;
  float arguments[2][longestRun];
  for (int i = 0; i + 1 < arityOf(function); ++i)
    simd::fill(arguments[i], literals[i], std::min(count, longestRun));
  forEachPart({0, count}, longestRun, [&](Range run) {
    simd::apply(function, values + run.begin, values + run.begin, arguments[0], arguments[1],
                run.size());
  });
}

void Activation::applyToRows(float *values, int64_t rows, int64_t width, Range columns) const {
  if (columns.size() == width)
    return applyTo(values, rows * width);
  for (int64_t row = 0; row < rows; ++row)
    applyTo(values + row * width + columns.begin, columns.size());
}

} // namespace nncc::cpu::conv
