#pragma once

#include "runtime/backends/cuda/Cuda.h"

#include <numeric>

namespace nncc::cuda {

/// Whether a convolution between these images is one product of matrices, with a row for each
/// pixel.
bool isProduct(const Geometry &window, const Operand &input, const Operand &output);

/// A convolution in cuDNN's terms, cut into calls on a few samples each. cuDNN's fast algorithms
/// ask for a workspace about as large as the tensors, so that is what keeps its share small.
class Convolution {
public:
  /// Adds to `staging` the copies that make `input` and `output` dense and channels last, and that
  /// write out any padding that differs between the sides. Nothing if cuDNN cannot express it.
  static std::optional<Convolution> of(Recipe &recipe, Sequence &staging,
                                       ConvolutionProblem::Result result, const Window &window,
                                       Operand input, Operand output, int64_t groups);

  /// It must follow the recipe's last temporary. `isTraining` allows a larger workspace.
  void reserve(Recipe &recipe, bool isTraining);

  /// Calls `visitor(input, output)` with the samples of each call. Only the first may return false,
  /// since by then a residual may have been overwritten.
  bool forEachCall(const Buffers &buffers, auto visitor) const {
    int64_t samples = input.layout.shape[0];
    if (problem.batch < samples &&
        problem.batch * std::gcd(bytesEach(input), bytesEach(output)) % LibraryCall::alignment != 0)
      return false;
    for (int64_t first = 0; first < samples; first += problem.batch)
      if (!visitor(input.address(buffers) + first * bytesEach(input),
                   output.address(buffers) + first * bytesEach(output))) {
        if (first > 0)
          throw DeviceError("cuDNN refused a call like one that it had just run");
        return false;
      }
    return true;
  }

  ConvolutionProblem problem;
  Operand input, output;
  Recipe::Attempt attempt;

private:
  static int64_t bytesEach(const Operand &images) {
    return images.layout.elements() / images.layout.shape[0] * sizeof(float);
  }
};

} // namespace nncc::cuda
