#include "runtime/core/Program.h"

#include "runtime/core/Call.h"

#include <bit>
#include <utility>

namespace nncc {

static bool haveSameBits(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

Program Program::of(Function function) {
  std::vector<Argument> arguments(arityOf(function));
  for (int i = 0; i < arityOf(function); ++i)
    arguments[i].index = i;
  return {{{function, arguments}}, {}};
}

// Each instruction is its function's number, then a kind and an index for each argument.
Attribute Program::encode() const {
  Attribute attribute{{}, literals};
  for (const Instruction &instruction : instructions) {
    attribute.integers.push_back(static_cast<int64_t>(instruction.function));
    for (Argument argument : instruction.arguments)
      attribute.integers.insert(attribute.integers.end(), {argument.kind, argument.index});
  }
  return attribute;
}

Program Program::decode(const Attribute &attribute, size_t inputCount) {
  Program program{{}, attribute.floats};
  Dims code = attribute.integers;
  auto next = [&] {
    require(!code.empty(), "a program ends inside an instruction");
    return std::exchange(code, code.subspan(1)).front();
  };
  while (!code.empty()) {
    Function function = functionAt(next());
    std::vector<Argument> arguments(arityOf(function));
    const size_t available[] = {inputCount, program.instructions.size(), program.literals.size()};
    for (Argument &argument : arguments) {
      uint64_t kind = next(), index = next();
      require(kind < std::size(available) && index < available[kind],
              "an argument of '{}' is not defined", nameOf(function));
      argument = {static_cast<Argument::Kind>(kind), static_cast<int>(index)};
    }
    program.append(function, std::move(arguments));
  }
  require(inputCount + program.instructions.size() + program.literals.size() <= maxValues,
          "a program has more than {} values", maxValues);
  return program;
}

Program::Argument Program::addLiteral(float value) {
  auto found = std::ranges::find_if(literals, [&](float x) { return haveSameBits(x, value); });
  int index = found - literals.begin();
  if (found == literals.end())
    literals.push_back(value);
  return {Argument::Literal, index};
}

Program::Argument Program::append(Function function, std::vector<Argument> arguments) {
  instructions.push_back({function, std::move(arguments)});
  return {Argument::Result, static_cast<int>(instructions.size()) - 1};
}

bool Program::operator==(const Program &other) const {
  return instructions == other.instructions &&
         std::ranges::equal(literals, other.literals, haveSameBits);
}

} // namespace nncc
