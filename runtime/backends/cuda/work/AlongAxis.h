#pragma once

#include "runtime/backends/cuda/work/Tensor.h"
#include "runtime/core/Scalar.h"

namespace nncc::cuda {

/// Checks the indices that come from data.
struct IndexCheck {
  /// A position along the axis, or -1 after reporting that there is none.
  NNCC_PORTABLE int64_t resolve(const Tensor &indices, int64_t number) const {
    auto index = indices.get<int64_t>(number * indices.step);
    if (index < 0 ? index >= -size && !isFromStart : index < size)
      return index < 0 ? index + size : index;
    *fault = {1, index, size, step};
    return -1;
  }

  int64_t size;
  bool isFromStart;
  Fault *fault = nullptr;
  int64_t step = 0;
};

/// A thread for each result. One whose index is bad becomes 0.
struct GatherWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, input, indices] = tensors;
    auto [line, along] = lines.locate(thread);
    int64_t place = output.offsetOf(line) + along * output.step,
            source = check.resolve(indices, along);
    source < 0 ? output.set(place, 0.0f)
               : output.copy(place, input, input.offsetOf(line) + source * input.step);
  }

  std::array<Tensor, 3> tensors;
  Lines lines;
  IndexCheck check;
};

NNCC_PORTABLE inline void combineInto(const Tensor &output, int64_t place, Function combiner,
                                      const Tensor &first, int64_t firstPlace, const Tensor &second,
                                      int64_t secondPlace) {
  if (holdsFloats(output.type))
    output.setReal(place,
                   scalar::apply(combiner, first.real(firstPlace), second.real(secondPlace), 0.0f));
  else
    output.set(place, scalar::apply(combiner, first.get<int64_t>(firstPlace),
                                    second.get<int64_t>(secondPlace), int64_t{0}));
}

/// A thread for each line, which takes its updates in order: repeated indices need no atomics.
struct ScatterWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, updates, indices] = tensors;
    Position line = lines.others.at(thread);
    for (int64_t i = 0; i < count; ++i)
      if (int64_t target = check.resolve(indices, i); target >= 0) {
        int64_t place = output.offsetOf(line) + target * output.step;
        combineInto(output, place, combiner, updates, updates.offsetOf(line) + i * updates.step,
                    output, place);
      }
  }

  std::array<Tensor, 3> tensors;
  Lines lines;
  IndexCheck check;
  int64_t count;
  Function combiner;
};

/// A thread for each line.
struct ScanWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, input] = tensors;
    Position line = lines.others.at(thread);
    int64_t to = output.offsetOf(line), from = input.offsetOf(line);
    output.copy(to, input, from);
    for (int64_t i = 1; i < lines.length; ++i, to += output.step)
      combineInto(output, to + output.step, combiner, output, to, input, from + i * input.step);
  }

  std::array<Tensor, 2> tensors;
  Lines lines;
  Function combiner;
};

/// A thread for each element of the input, which counts those that come before it. Most find out
/// soon that they are not among the first few.
template <typename T>
struct TopKWork {
  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[input, values, indices] = tensors;
    auto [line, own] = lines.locate(thread);
    int64_t first = input.offsetOf(line), rank = 0;
    T mine = input.get<T>(first + own * input.step);
    for (int64_t other = 0; other < lines.length && rank < count; ++other) {
      T theirs = input.get<T>(first + other * input.step);
      // NaN ranks above every number.
      bool isMineNan = std::isnan(static_cast<float>(mine)),
           isTheirsNan = std::isnan(static_cast<float>(theirs));
      bool isTie = theirs == mine || (isMineNan && isTheirsNan);
      rank += isTie ? other < own : (isTheirsNan || theirs > mine) == isLargestFirst;
    }
    if (rank < count) {
      values.set(values.offsetOf(line) + rank * values.step, mine);
      indices.template at<int64_t>(indices.offsetOf(line) + rank * indices.step) = own;
    }
  }

  std::array<Tensor, 3> tensors;
  Lines lines;
  int64_t count;
  bool isLargestFirst;
};

/// A thread for each of some results. The table travels with the launch, and so needs no memory.
struct ResampleWork {
  static constexpr int64_t mostEntries = 256;

  NNCC_PORTABLE void operator()(int64_t thread) const {
    const auto &[output, input] = tensors;
    auto [line, along] = lines.locate(thread);
    const int64_t place = output.offsetOf(line) + along * output.step;
    double sum = accumulates ? output.real(place) : 0;
    for (int64_t tap = along * taps, first = input.offsetOf(line); tap < (along + 1) * taps; ++tap)
      sum += double{weights[tap]} * input.real(first + sources[tap] * input.step);
    output.setReal(place, sum);
  }

  std::array<Tensor, 2> tensors;
  Lines lines;
  int64_t taps;
  bool accumulates;
  std::array<int64_t, mostEntries> sources;
  std::array<float, mostEntries> weights;
};

} // namespace nncc::cuda
