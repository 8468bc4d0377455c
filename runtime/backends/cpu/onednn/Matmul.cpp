// Batches of matrix products, read in place through any strides: oneDNN does one matrix at a time.

#include "runtime/backends/cpu/onednn/Plugin.h"
#include "runtime/backends/cpu/onednn/Primitive.h"
#include "runtime/core/Index.h"

namespace nncc::cpu::onednn {
namespace {

dnnl::memory::desc describeMatrix(const Layout &operand) {
  Shape shape(operand.shape.end() - 2, operand.shape.end()),
      strides(operand.strides.end() - 2, operand.strides.end());
  // The stride of an axis of size 1 is arbitrary, but oneDNN reads a meaning into it.
  if (shape[1] == 1)
    strides = {shape[0] == 1 ? 1 : strides[0], 1};
  else if (shape[0] == 1)
    strides[0] = strides[1] == 1 ? shape[1] : 1;
  return {shape, toOneDnn(operand.type), strides};
}

class Matmul final : public Primitive {
public:
  Matmul(const Call &call, const dnnl::primitive_desc &chosen)
      : Primitive(chosen), a(call.inputs[0]), b(call.inputs[1]), result(call.outputs[0]) {}

  void run(const Buffers &buffers) const override {
    forEachIndex(Dims(result.shape).first(result.rank() - 2), [&](const Index &at) {
      submit({{DNNL_ARG_SRC, buffers.input(0) + a.offsetOf(at)},
              {DNNL_ARG_WEIGHTS, buffers.input(1) + b.offsetOf(at)},
              {DNNL_ARG_DST, buffers.output() + result.offsetOf(at)},
              {DNNL_ARG_SCRATCHPAD, buffers.scratch}});
    });
  }

private:
  Layout a, b, result;
};

} // namespace

std::unique_ptr<Implementation> selectMatmul(const Call &call) {
  if (!call.inputs[0].holdsMatrices() || !call.inputs[1].holdsMatrices())
    return nullptr;
  dnnl::primitive_desc candidates = dnnl::matmul::primitive_desc(
      engine(), describeMatrix(call.inputs[0]), describeMatrix(call.inputs[1]),
      describeMatrix(call.outputs[0]), callerScratchAttributes(), /*allow_empty=*/true);
  return advanceToJit(candidates) ? std::make_unique<Matmul>(call, candidates) : nullptr;
}

} // namespace nncc::cpu::onednn
