#pragma once

#include "runtime/backends/cuda/work/Tensor.h"
#include "runtime/core/Scalar.h"
#include "runtime/kernels/Dropout.h"

namespace nncc::cuda {

template <typename T, int count>
struct alignas(sizeof(T) * count) Lanes {
  template <typename Each>
  NNCC_PORTABLE void fill(Each each) {
    for (int lane = 0; lane < count; ++lane)
      values[lane] = each(lane);
  }

  NNCC_PORTABLE void apply(Function function, Lanes a, Lanes b, Lanes c) {
    auto with = [&](Function known) {
      fill([&](int lane) {
        return scalar::apply(known, a.values[lane], b.values[lane], c.values[lane]);
      });
    };
    // The commonest functions are chosen once for all the lanes.
    switch (function) {
      // clang-format off
    case Function::Identity: return with(Function::Identity);
    case Function::Add:      return with(Function::Add);
    case Function::Sub:      return with(Function::Sub);
    case Function::Mul:      return with(Function::Mul);
    case Function::Relu:     return with(Function::Relu);
    case Function::Clip:     return with(Function::Clip);
    default:                 return with(function);
      // clang-format on
    }
  }

  T values[count];
};

/// How many elements a thread takes of a float tensor whose last axis they divide.
inline constexpr int floatLanes = 4;

/// A `Program` of fixed size. Its values are numbered: inputs, then literals, then results.
struct Code {
  static constexpr int mostValues = 32;
  struct Instruction {
    Function function;
    std::array<uint8_t, 3> arguments;
  };

  /// For several elements at once, each tensor's `step` apart, which share the cost of
  /// interpreting.
  template <typename T, int count>
  NNCC_PORTABLE Lanes<T, count> evaluate(const Tensor *tensors, const Position &position) const {
    Lanes<T, count> values[mostValues], last{};
    int next = 0;
    for (int i = 0; i < inputs; ++i) {
      const Tensor &input = tensors[i];
      const int64_t first = input.offsetOf(position);
      if (input.type == ElementType::F32)
        last.fill([&](int lane) { return static_cast<T>(input.at(first + lane * input.step)); });
      else
        last.fill([&](int lane) { return input.get<T>(first + lane * input.step); });
      values[next++] = last;
    }
    for (int i = 0; i < literalCount; ++i)
      values[next++].fill([&](int) { return static_cast<T>(literals[i]); });
    for (int i = 0; i < length; ++i) {
      const auto &at = instructions[i].arguments;
      last.apply(instructions[i].function, values[at[0]], values[at[1]], values[at[2]]);
      values[next++] = last;
    }
    return last;
  }

  int inputs = 0, literalCount = 0, length = 0;
  std::array<float, mostValues> literals{};
  std::array<Instruction, mostValues> instructions{};
};

/// A thread for each point of the grid, which has `lanes` elements. `T` is what it computes in.
template <typename T, int lanes>
struct MapWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    Position position = grid.at(thread);
    const Tensor &output = tensors[0];
    const int64_t first = output.offsetOf(position);
    const auto results = code.evaluate<T, lanes>(&tensors[1], position);
    for (int lane = 0; lane < lanes; ++lane)
      output.set(first + lane * output.step, results.values[lane]);
  }

  /// The result, and then the inputs.
  std::array<Tensor, Code::mostValues> tensors;
  Grid grid;
  Code code;
};

/// Combines the code's values over the grid's last axes, which hold `length` points. Each result
/// has `parts` threads, which take turns through the elements and write `step` apart.
template <typename T, int lanes>
struct ReduceWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    // Neighbouring threads read neighbouring memory.
    int64_t inner = takeDigit(thread, readsAlongRuns ? parts : results),
            part = readsAlongRuns ? inner : thread, result = readsAlongRuns ? thread : inner;
    std::conditional_t<std::is_integral_v<T>, int64_t, double> total = identity;
    for (int64_t i = part; i < length; i += parts)
      for (T value : code.evaluate<T, lanes>(&tensors[1], grid.at(result * length + i)).values)
        if (!std::is_integral_v<T> && combiner == Function::Add)
          total += value;
        else
          total = scalar::apply(combiner, static_cast<T>(total), value, T{});
    int64_t place = tensors[0].offsetOf(grid.at(result * std::max<int64_t>(length, 1)));
    tensors[0].set(place + part * tensors[0].step, static_cast<T>(total / divisor));
  }

  std::array<Tensor, Code::mostValues> tensors;
  Grid grid;
  Code code;
  Function combiner;
  bool readsAlongRuns;
  T identity;
  int64_t results, length, parts, divisor;
};

/// The result, the input, the seed, and a tensor with no data whose offsets number the elements.
struct DropoutWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, input, seed, numbering] = tensors;
    Position position = grid.at(thread);
    uint64_t number = numbering.offsetOf(position);
    const Dropout dropout(seed.at<int64_t>(0), stream, probability);
    output.setReal(output.offsetOf(position),
                   dropout(input.real(input.offsetOf(position)), number, number >> 32));
  }

  std::array<Tensor, 4> tensors;
  Grid grid;
  int64_t stream;
  float probability;
};

/// A thread for each byte.
struct PackMaskWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[mask, input] = tensors;
    auto [line, byte] = lines.locate(thread);
    uint8_t bits = 0;
    for (int64_t bit = 0, first = input.offsetOf(line); bit < 8 && 8 * byte + bit < size; ++bit) {
      float value = input.real(first + (8 * byte + bit) * input.step);
      bits |= (low < value && value < high) << bit;
    }
    mask.at<uint8_t>(mask.offsetOf(line) + byte * mask.step) = bits;
  }

  std::array<Tensor, 2> tensors;
  Lines lines;
  int64_t size;
  float low, high;
};

struct ApplyMaskWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, input, mask] = tensors;
    auto [line, along] = lines.locate(thread);
    bool isSet = mask.at<uint8_t>(mask.offsetOf(line) + along / 8 * mask.step) >> along % 8 & 1;
    float gradient = input.real(input.offsetOf(line) + along * input.step);
    float leaked = slope == 0 ? 0 : gradient * slope;
    output.setReal(output.offsetOf(line) + along * output.step, isSet ? gradient : leaked);
  }

  std::array<Tensor, 3> tensors;
  Lines lines;
  float slope;
};

} // namespace nncc::cuda
