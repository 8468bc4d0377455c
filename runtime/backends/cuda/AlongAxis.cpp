// The kernels that treat one axis apart from the others.

#include "runtime/backends/cuda/Cuda.h"
#include "runtime/backends/cuda/Generic.h"
#include "runtime/core/Range.h"

namespace nncc::cuda {

static int64_t lineCount(const Call &call) {
  return call.outputs[0].elements() / call.outputs[0].shape[call.axis()];
}

static Tensor indicesOf(const Call &call) {
  Tensor indices = inputOf(call, 1).tensor();
  indices.step = indices.strides[0];
  return indices;
}

static IndexCheck checkFor(const Call &call) {
  return {call.inputs[0].shape[call.axis()], call.has("from_start")};
}

void planGather(Recipe &recipe, const Call &call) {
  GatherWork work{{}, {}, checkFor(call)};
  work.lines = shareLines({outputOf(call), inputOf(call, 0)}, call.axis(), work.tensors);
  work.tensors[2] = indicesOf(call);
  recipe.launch(work, call.outputs[0].elements());
}

void planScatter(Recipe &recipe, const Call &call) {
  if (!recipe.overwrites(0))
    addCopy(recipe, outputOf(call), inputOf(call, 0));
  ScatterWork work{
      {}, {}, checkFor(call), call.inputs[1].shape[0], functionAt(call.integer("combiner"))};
  work.lines = shareLines({outputOf(call), inputOf(call, 2)}, call.axis(), work.tensors);
  work.tensors[2] = indicesOf(call);
  recipe.launch(work, work.count > 0 ? lineCount(call) : 0);
}

void planScan(Recipe &recipe, const Call &call) {
  ScanWork work{{}, {}, functionAt(call.integer("combiner"))};
  work.lines = shareLines({outputOf(call), inputOf(call, 0)}, call.axis(), work.tensors);
  recipe.launch(work, lineCount(call));
}

template <typename T>
static void planTopKAs(Recipe &recipe, const Call &call) {
  TopKWork<T> work{{}, {}, call.integer("count"), !call.has("smallest")};
  work.lines = shareLines({inputOf(call, 0), outputOf(call, 0), outputOf(call, 1)}, call.axis(),
                          work.tensors);
  recipe.launch(work, call.inputs[0].elements());
}

void planTopK(Recipe &recipe, const Call &call) {
  (holdsFloats(call.inputs[0].type) ? planTopKAs<float> : planTopKAs<int64_t>)(recipe, call);
}

void planResample(Recipe &recipe, const Call &call) {
  constexpr int64_t room = ResampleWork::mostEntries;
  size_t axis = call.axis();
  int64_t taps = call.integer("taps");
  forEachPart(
      {0, call.outputs[0].shape[axis]}, std::max<int64_t>(room / taps, 1), [&](Range results) {
        forEachPart({0, taps}, room, [&](Range some) {
          ResampleWork work{{}, {}, some.size(), some.begin > 0, {}, {}};
          Operand output = outputOf(call).sliced(axis, results.begin, results.size());
          work.lines = shareLines({output, inputOf(call, 0)}, axis, work.tensors);
          int64_t first = results.begin * taps + some.begin, count = results.size() * some.size();
          std::copy_n(call.integers("sources").begin() + first, count, work.sources.begin());
          std::copy_n(call.attribute("weights").floats.begin() + first, count,
                      work.weights.begin());
          recipe.launch(work, output.layout.elements());
        });
      });
}

} // namespace nncc::cuda
