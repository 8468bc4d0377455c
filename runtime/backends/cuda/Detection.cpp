// The kernels that find positions and boxes.

#include "runtime/backends/cuda/Cuda.h"
#include "runtime/kernels/RoiAlign.h"

namespace nncc::cuda {

void planIota(Recipe &recipe, const Call &call) {
  recipe.launch(IotaWork{{outputOf(call).tensor()}, call.integer("first")}, call.integer("count"));
}

void planNonZero(Recipe &recipe, const Call &call) {
  recipe.launch(NonZeroWork{{outputOf(call, 0).tensor(), outputOf(call, 1).tensor(),
                             inputOf(call, 0).tensor()},
                            call.inputs[0].shape[0]},
                1);
}

void planRoiAlign(Recipe &recipe, const Call &call) {
  const Shape &images = call.inputs[0].shape, &results = call.outputs[0].shape;
  RoiAlignWork work{.tensors = {outputOf(call).tensor(), inputOf(call, 0).tensor(),
                                inputOf(call, 1).tensor(), inputOf(call, 2).tensor()},
                    .grid = {4, {results[0], results[1], results[2], results[3]}},
                    .check = {images[0], /*isFromStart=*/true},
                    .imageSizes = {images[2], images[3]},
                    .samples = call.integer("samples"),
                    .mostSamples = RoiAlign::maxSamples,
                    .scale = call.real("scale"),
                    .isAligned = call.has("aligned"),
                    .takesLargest = call.has("largest")};
  work.tensors[3].step = work.tensors[3].strides[0];
  recipe.launch(work, call.outputs[0].elements());
}

void planBoxNms(Recipe &recipe, const Call &call) {
  const Shape &shape = call.inputs[0].shape;
  const Operand order = recipe.temporary(ElementType::I32, Shape{shape[0], shape[1]});
  BoxNmsWork work{.tensors = {outputOf(call).tensor(), inputOf(call, 0).tensor(), order.tensor()},
                  .rows = shape[1],
                  .columns = shape[2],
                  .limit = call.integer("limit"),
                  .boxColumn = call.integer("box_column"),
                  .scoreColumn = call.integer("score_column"),
                  .classColumn = call.integer("class_column"),
                  .backgroundClass = call.integer("background_class"),
                  .overlapThreshold = call.real("overlap_threshold"),
                  .scoreThreshold = call.real("score_threshold"),
                  .isCentred = call.has("centred"),
                  .isAcrossClasses = call.has("across_classes"),
                  .isRanking = true};
  recipe.launch(work, shape[0] * shape[1]);
  work.isRanking = false;
  recipe.launch(work, shape[0]);
}

} // namespace nncc::cuda
