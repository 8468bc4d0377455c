#pragma once

#include "runtime/core/Function.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

namespace nncc {

struct Attribute;

/// Straight-line scalar code that an elementwise kernel runs at every position. Its value is that
/// of the last instruction.
struct Program {
  struct Argument {
    /// Plans hold these numbers.
    enum Kind : uint8_t { Input, Result, Literal };
    Kind kind = Input;
    int index = 0;
    bool operator==(const Argument &) const = default;
  };
  struct Instruction {
    Function function;
    std::vector<Argument> arguments;
    bool operator==(const Instruction &) const = default;
  };

  /// The limit on inputs, instructions and literals together, which lets them live on the stack.
  static constexpr size_t maxValues = 32;

  std::vector<Instruction> instructions;
  std::vector<float> literals;

  /// `function` of the inputs, in order.
  static Program of(Function function);
  /// Throws unless `attribute` encodes a well-formed program on `inputCount` inputs.
  static Program decode(const Attribute &attribute, size_t inputCount);
  Attribute encode() const;

  Argument addLiteral(float value);
  Argument append(Function function, std::vector<Argument> arguments);

  /// A program with no instructions gives its first input.
  template <typename T>
  T evaluate(std::span<const T> inputs) const {
    std::array<T, maxValues> results;
    T value = inputs[0];
    for (size_t i = 0; i < instructions.size(); ++i) {
      std::array<T, 3> values{};
      std::ranges::transform(instructions[i].arguments, values.begin(), [&](Argument argument) {
        return argument.kind == Argument::Input    ? inputs[argument.index]
               : argument.kind == Argument::Result ? results[argument.index]
                                                   : static_cast<T>(literals[argument.index]);
      });
      results[i] = value = apply(instructions[i].function, values[0], values[1], values[2]);
    }
    return value;
  }

  /// Compares literals by their bits.
  bool operator==(const Program &other) const;
};

} // namespace nncc
