#include "runtime/backends/cuda/Convolution.h"
#include "runtime/kernels/Linear.h"

namespace nncc::cuda {
namespace {

class GradientPlanner {
public:
  GradientPlanner(Recipe &recipe, const Call &call)
      : recipe(recipe), described(call), image(asVolumes(inputOf(call, 0))),
        gradient(asVolumes(inputOf(call, 1))), result(asVolumes(outputOf(call))),
        window(geometryOf(described.window, image, gradient)), filters(result.layout.shape[0]),
        channels(result.layout.shape[1]) {}

  void plan() {
    const bool isOneProduct = described.groups == 1 && isProduct(window, image, gradient);
    if (!(isOneProduct ? useProduct() : useConvolution()))
      addGeneric();
  }

private:
  bool useProduct() {
    const ElementType type = factorTypeFor(recipe.precision);
    const Operand pixels = asMatrices(recipe, pixelsOf(image), type),
                  slopes = asMatrices(recipe, pixelsOf(gradient), type);
    const bool isDirect = result.layout.isRowMajor() && result.layout.type == ElementType::F32;
    const Operand sums =
        isDirect ? result : recipe.temporary(ElementType::F32, result.layout.shape);
    const MatmulProblem problem{.batch = 1,
                                .rows = filters,
                                .columns = channels,
                                .depth = pixels.layout.shape[0],
                                .left = {filters, 0, /*isTransposed=*/true},
                                .right = {channels},
                                .result = {channels},
                                .factorType = type,
                                .resultType = ElementType::F32};
    const Recipe::Operands call = {slopes, pixels, sums};
    if (!recipe.callLibrary(problem, {&call, 1}, workspaceFor(problem)))
      return false;
    if (!isDirect)
      addCopy(recipe, result, sums);
    return true;
  }

  bool useConvolution() {
    const std::optional<Convolution> convolution =
        Convolution::of(recipe, ConvolutionProblem::Weight, described.window, image, gradient,
                        described.groups, takesChannelsLast(gradient, image));
    if (!convolution)
      return false;
    const ElementType type = convolution->problem.type;
    const bool isDirect = convolution->isOneCall(/*isTraining=*/true) &&
                          result.layout.type == type && result.layout.isDense(convolution->order());
    if (isDirect)
      return convolution->run(recipe, result, /*isTraining=*/true);
    // Each call's part of the batch is added in the result's own precision.
    const Operand part = recipe.temporary(type, result.layout.shape, convolution->order());
    auto addUp = [&](size_t number, const std::function<void()> &call) {
      call();
      if (number == 0)
        addCopy(recipe, result, part);
      else
        addMap(recipe, Program::of(Function::Add), result, {result, part});
    };
    return convolution->run(recipe, part, /*isTraining=*/true, {}, addUp);
  }

  void addGeneric() {
    recipe.launch(WeightGradientWork{{result.tensor(), image.tensor(), gradient.tensor()},
                                     window,
                                     filters,
                                     filters / described.groups,
                                     channels,
                                     gradient.layout.elements() / filters},
                  result.layout.elements());
  }

  Recipe &recipe;
  const WeightGradient described;
  /// With five axes.
  const Operand image, gradient, result;
  const Geometry window;
  /// `channels` are those of one group.
  const int64_t filters, channels;
};

} // namespace

void planWeightGradient(Recipe &recipe, const Call &call) { GradientPlanner(recipe, call).plan(); }

} // namespace nncc::cuda
