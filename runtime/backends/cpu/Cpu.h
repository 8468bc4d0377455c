#pragma once

#include "runtime/backends/Backend.h"
#include "runtime/kernels/Linear.h"

namespace nncc::cpu {

using Selection = std::unique_ptr<Implementation>;

/// A fast way to run `call`, or null if only the reference kernel can.
Selection select(const Call &call);

// The same, for each family of kernels.
Selection selectApplyMask(const Call &call);
Selection selectArgMaxPool(const Call &call);
Selection selectAttention(const Call &call);
Selection selectBoxNms(const Call &call);
Selection selectCodedDense(const Call &call);
Selection selectConcat(const Call &call);
Selection selectDropout(const Call &call);
Selection selectGather(const Call &call);
Selection selectLinear(const Call &call);
Selection selectMap(const Call &call);
Selection selectMapSum(const Call &call);
Selection selectMatmul(const Call &call);
Selection selectMoments(const Call &call);
Selection selectNormalize(const Call &call);
Selection selectPackMask(const Call &call);
Selection selectPool(const Call &call);
Selection selectPoolGradient(const Call &call);
Selection selectReduce(const Call &call);
Selection selectResample(const Call &call);
Selection selectRoiAlign(const Call &call);
Selection selectScan(const Call &call);
Selection selectScatter(const Call &call);
Selection selectSoftmax(const Call &call);
Selection selectThinPool(const Call &call);
Selection selectTopK(const Call &call);
Selection selectWeightGradient(const Call &call);

// The ways to run a layer with a weight, among which `selectLinear` chooses.
Selection selectByteDepthwise(const Call &call, const LinearLayer &layer);
Selection selectBytePlanes(const Call &call, const LinearLayer &layer);
Selection selectDepthwiseLayer(const Call &call, const LinearLayer &layer);
Selection selectFloatPlanes(const Call &call, const LinearLayer &layer);
Selection selectOneDnnLayer(const Call &call, const LinearLayer &layer);
Selection selectProductLayer(const Call &call, const LinearLayer &layer);
Selection selectSlidingLayer(const Call &call, const LinearLayer &layer);
Selection selectTwoStepLayer(const Call &call, const LinearLayer &layer);
Selection selectWinogradLayer(const Call &call, const LinearLayer &layer);

/// A layer or a float `matmul` on oneDNN, for one worker. Null if its library cannot be loaded.
Selection selectOneDnnPart(const Call &call);

// The parts of `map`, `reduce` and `top_k` that work on any element type.
Selection selectIntegerMap(const Call &call);
Selection selectPlainReduce(const Call &call, AxisSplit split);
Selection selectFirstRank(const Call &call, AxisSplit split);

/// How a call's first input splits around its `axis`. Nothing unless that input and the first
/// output, which differ in size only there, are dense in one order.
std::optional<AxisSplit> splitAlongAxis(const Call &call);

/// Copies its one input to its one output, which need not be dense.
Selection selectCopy(const Layout &source, const Layout &destination);

/// The same, but it may change the type.
Selection selectConversion(const Layout &source, const Layout &destination);

/// Wraps a callable that takes `Buffers`, for a kernel with nothing to prepare.
template <typename Body>
Selection implement(const char *name, Body body, int64_t scratchBytes = 0) {
  struct Wrapper final : Implementation {
    explicit Wrapper(Body body) : body(std::move(body)) {}
    void run(const Buffers &buffers) const override { body(buffers); }
    Body body;
  };
  auto wrapper = std::make_unique<Wrapper>(std::move(body));
  wrapper->name = name;
  wrapper->scratchBytes = scratchBytes;
  return wrapper;
}

} // namespace nncc::cpu
