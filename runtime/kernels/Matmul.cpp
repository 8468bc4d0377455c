#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

static Contract checkMatmul(const Call &call) {
  const Shape &a = call.inputs[0].shape, &b = call.inputs[1].shape;
  for (const Layout &input : call.inputs)
    requireType(input, ElementType::F32, "tensor");
  if (a.size() < 2 || a.size() != b.size() || a.back() != b[b.size() - 2] ||
      !std::equal(a.begin(), a.end() - 2, b.begin()))
    fail("cannot multiply {} by {}", formatShape(a), formatShape(b));
  Shape shape = a;
  shape.back() = b.back();
  return {{{ElementType::F32, shape}}};
}

static void runMatmul(const Call &call, const Buffers &buffers) {
  const Layout &a = call.inputs[0], &b = call.inputs[1];
  size_t column = a.rank() - 1, row = column - 1;
  forEachIndex(call.outputs[0].shape, [&](Dims index) {
    const float *x = buffers.input(0) + a.offsetOf(index.first(column));
    const float *y =
        buffers.input(1) + b.offsetOf(index.first(row)) + index[column] * b.strides[column];
    double sum = 0;
    for (int64_t k = 0; k < a.shape[column]; ++k)
      sum += double{x[k * a.strides[column]]} * y[k * b.strides[row]];
    buffers.output()[call.outputs[0].offsetOf(index)] = sum;
  });
}

const Kernel kernels::matmul = {"matmul", 2, 2, checkMatmul, runMatmul};

} // namespace nncc
