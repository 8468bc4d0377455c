#pragma once

#include "runtime/core/ElementType.h"

/// The generic kernels, which are built ahead. Each is a struct whose call operator does one
/// thread's work. Threads share nothing and never wait for each other, so a loop on the host runs
/// exactly the same code.
namespace nncc::cuda {

/// After neighbouring axes have been merged.
inline constexpr int mostAxes = 8;

using Position = std::array<int64_t, mostAxes>;

/// Takes the last digit of `number` in a base of `size`.
NNCC_PORTABLE inline int64_t takeDigit(int64_t &number, int64_t size) {
  // Dividing 64-bit numbers is several times slower on a GPU.
  int64_t rest = (number | size) >> 32 == 0
                     ? static_cast<uint32_t>(number) / static_cast<uint32_t>(size)
                     : number / size;
  int64_t digit = number - rest * size;
  number = rest;
  return digit;
}

struct Grid {
  /// The position of an element in row-major order.
  NNCC_PORTABLE Position at(int64_t number) const {
    Position position{};
    for (int axis = mostAxes - 1; axis >= 0; --axis)
      if (axis < rank)
        position[axis] = axis > 0 ? takeDigit(number, sizes[axis]) : number;
    return position;
  }

  int rank = 0;
  Position sizes{};
};

/// An operand of a kernel. Strides and offsets count elements.
struct Tensor {
  NNCC_PORTABLE int64_t offsetOf(const Position &position) const {
    int64_t sum = 0;
    for (int axis = 0; axis < mostAxes; ++axis)
      sum += position[axis] * strides[axis];
    return sum;
  }
  template <typename T = float>
  NNCC_PORTABLE T get(int64_t offset) const {
    return load<T>(type, data, offset);
  }
  template <typename T>
  NNCC_PORTABLE void set(int64_t offset, T value) const {
    store(type, data, offset, value);
  }
  /// For a tensor whose type is known.
  template <typename T = float>
  NNCC_PORTABLE T &at(int64_t offset) const {
    return reinterpret_cast<T *>(data)[offset];
  }
  // For one that holds floats, which is quicker than asking what it holds.
  NNCC_PORTABLE float real(int64_t offset) const {
    return type == ElementType::F32    ? at(offset)
           : type == ElementType::BF16 ? convert<float>(at<Bfloat>(offset))
                                       : fromHalf(at<Half>(offset));
  }
  NNCC_PORTABLE void setReal(int64_t offset, float value) const {
    if (type == ElementType::F32)
      at(offset) = value;
    else if (type == ElementType::BF16)
      at<Bfloat>(offset) = toBfloat(value);
    else
      at<Half>(offset) = toHalf(value);
  }
  /// As a layer's factor: a byte of that type, or any float.
  template <typename T>
  NNCC_PORTABLE T factor(int64_t offset) const {
    if constexpr (std::is_floating_point_v<T>)
      return real(offset);
    else
      return at<T>(offset);
  }
  /// From a tensor of the same type, or from floats to floats.
  NNCC_PORTABLE void copy(int64_t offset, const Tensor &source, int64_t sourceOffset) const {
    if (holdsFloats(type))
      setReal(offset, source.real(sourceOffset));
    else
      set(offset, source.get<int64_t>(sourceOffset));
  }

  /// Which of a step's buffers it is in, or none, and how many bytes in.
  enum Buffer : uint8_t { None, Input, Output, Scratch };
  Buffer buffer = None;
  ElementType type = ElementType::F32;
  uint32_t index = 0;
  int64_t start = 0;
  /// That address, for one launch, and the bytes around it that the kernel may touch.
  std::byte *data = nullptr;
  int64_t lowest = 0, end = 0;

  Position strides{};
  /// Along the one axis that a kernel treats apart from its grid.
  int64_t step = 0;
};

/// The elements of tensors that have one special axis, in the order of the result's memory.
struct Lines {
  struct Place {
    Position line;
    int64_t along;
  };
  NNCC_PORTABLE Place locate(int64_t thread) const {
    int64_t within = takeDigit(thread, inner), along = takeDigit(thread, length);
    return {others.at(thread * inner + within), along};
  }

  Grid others;
  /// `inner` lines lie between two neighbours along the axis.
  int64_t length = 1, inner = 1;
};

/// Where a kernel reports an index that is out of range. The host can read it.
struct Fault {
  int64_t hasOccurred, index, size, step;
};

} // namespace nncc::cuda
