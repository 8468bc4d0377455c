#pragma once

#include "runtime/backends/cuda/Cuda.h"

namespace nncc::cuda {

/// Whether a convolution between these images is one product of matrices, with a row for each
/// pixel.
bool isProduct(const Geometry &window, const Operand &input, const Operand &output);
/// That matrix of such an image.
Operand pixelsOf(const Operand &image);

/// The order that cuDNN is given: that of the first of these images that has only one.
bool takesChannelsLast(const Operand &first, const Operand &second);

/// A library's epilogue, with its operands.
struct Fused {
  Fusion fusion = {};
  Operand residual = {}, bias = {};
};

/// A convolution in cuDNN's terms.
class Convolution {
public:
  /// Plans the copies that put the images that it reads in cuDNN's order and type, and that write
  /// out any padding that differs between the sides. Nothing if cuDNN cannot express it.
  static std::optional<Convolution> of(Recipe &recipe, ConvolutionProblem::Result result,
                                       const Window &window, Operand input, Operand output,
                                       int64_t groups, bool isChannelsLast);

  /// The order of the axes of its tensors, which have five.
  Shape order() const;

  /// Whether the workspace is sure to serve all the samples at once. Training allows a larger one.
  bool isOneCall(bool isTraining) const { return samplesEach(isTraining) == problem.batch; }

  /// Plans its calls, on a few samples each if its best engine would need too much workspace for
  /// them all. Returns false if there is no engine.
  bool run(Recipe &recipe, const Operand &weight, bool isTraining, const Fused &fused = {},
           const Recipe::Around &around = {}) const;

  ConvolutionProblem problem;
  /// Where the image that it computes is found. That is a temporary, unless cuDNN can write the
  /// image that was given.
  Operand sums;

private:
  bool isCountable(int64_t samples) const;
  int64_t samplesEach(bool isTraining) const;
  std::vector<Recipe::Operands> callsOn(int64_t samples, const Operand &weight,
                                        const Fused &fused) const;

  Operand input, output;
};

} // namespace nncc::cuda
