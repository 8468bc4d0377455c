#pragma once

#include "runtime/backends/cuda/Recipe.h"
#include "runtime/core/Program.h"

/// Launches of kernels that are written for their shapes, strides, alignment and scalar code. Each
/// of these launches nothing if it has no such kernel; see `Recipe::specialize`.
namespace nncc::cuda {

/// The kernels count in 32 bits, and have nothing to do for an empty tensor.
bool canSpecialize(const Layout &operand);

// Scalar code is the body of a C++ function of x0, x1 and so on.
std::string literalFor(float value);
std::string bodyOf(const Program &program);
/// It returns the values of several instructions.
std::string bodyOf(const Program &program, Dims results);

/// The inputs broadcast to the result.
void specializeMap(Recipe &recipe, const std::string &body, const Operand &result,
                   std::vector<Operand> inputs);

/// What a reduction keeps of a set of elements, as `fields` floats, and the code that handles that.
struct Statistic {
  size_t fields;
  /// The state of no elements, that of one from the inputs, and that of two states.
  std::string none, start, merge;
  /// The results, from a state.
  std::string finish;
};

/// `start` gives `count` terms.
Statistic totalsOf(Function combiner, size_t count, std::string start, int64_t divisor = 1);
/// The mean and the variance. A second input has the first element of each group.
Statistic moments();
/// The largest element, and the sum of the exponentials of all, each less that one.
Statistic exponentials();

struct Reduction {
  /// A map of the first input and the two results, after which the results are not needed.
  struct Rewrite {
    std::string body;
    Operand result;
  };

  Statistic statistic;
  /// The axes along which the results have size 1 are reduced.
  std::vector<Operand> inputs, results;
  std::optional<Rewrite> rewrite = {};
};
void specializeReduction(Recipe &recipe, const Reduction &reduction);

// Images have five axes.

struct Depthwise {
  Geometry window;
  Operand result, input;
  /// Group x 1 x 1 x tap.
  Operand weight;
  float padValue;
  /// Of a sum, and of the other inputs at its position.
  std::string finish;
  std::vector<Operand> otherInputs;
};
void specializeDepthwise(Recipe &recipe, const Depthwise &layer);

/// No window may be all padding. `taps` may be absent.
void specializePool(Recipe &recipe, const PoolWork &pool, const Operand &result,
                    const Operand &input, const Operand &taps);
void specializePoolGradient(Recipe &recipe, const Pooling &pooling, const Operand &result,
                            const Operand &gradient, const Operand &taps);

} // namespace nncc::cuda
