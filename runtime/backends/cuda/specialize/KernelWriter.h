#pragma once

#include "runtime/backends/cuda/Recipe.h"

namespace nncc::cuda {

/// Neighbouring elements along an axis.
struct Run {
  size_t axis = 0;
  int64_t count = 1;
};

/// What one thread takes of a tensor at once. A tile starts at multiples of its sides.
struct TileShape {
  Run rows, lanes;
};

/// Writes the source of one kernel: a struct `Problem` of constants and scalar code, and a function
/// `nnccKernel` that hands that to the templates in device/. It holds only a plan's checked
/// numbers, never its names.
class KernelWriter {
public:
  /// `header` is one of those in device/.
  KernelWriter(const Recipe &recipe, const char *header, int blockThreads);

  // These add to `Problem`.
  void constant(const char *name, int64_t value);
  void alias(const char *name, const std::string &type);
  /// Its parameters are x0, x1 and so on.
  void function(const std::string &result, const char *name, size_t parameters,
                const std::string &body);
  /// A `Grid` of the tiles that cover `shape`. Returns how many there are.
  int64_t grid(const char *name, Dims shape, Dims steps);

  /// An expression for an operand, whose address becomes an argument.
  std::string tensor(const Operand &operand, TileShape tile);
  /// A list of several.
  std::string tensors(std::span<const Operand> operands, TileShape tile);

  /// If it `needsRegisters`, the compiler may settle for two blocks on a multiprocessor.
  Specialized finish(const std::string &statements, int64_t threads, bool needsRegisters = false);

private:
  int64_t vectorWidth(const Operand &operand, TileShape tile) const;

  const Recipe &recipe;
  const char *header;
  int blockThreads;
  std::string members;
  std::vector<Operand> arguments;
};

/// "a, b, c", from `item(0)` on.
std::string listOf(size_t count, const std::function<std::string(size_t)> &item);

/// The largest power of two, up to `most`, that divides `size`.
inline int64_t lanesDividing(int64_t size, int64_t most) { return std::min(size & -size, most); }

} // namespace nncc::cuda
