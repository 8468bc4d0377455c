#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"
#include "runtime/kernels/Linear.h"

namespace nncc {

static Contract checkMatmul(const Call &call) {
  const Shape &a = call.inputs[0].shape, &b = call.inputs[1].shape;
  bool isInteger = call.inputs[0].type == ElementType::U8;
  if (!isInteger)
    requireType(call.inputs[0], ElementType::F32, "tensor");
  requireType(call.inputs[1], isInteger ? ElementType::I8 : ElementType::F32, "tensor");
  float zero = call.real("input_zero", 0), scale = call.real("output_scale", 1);
  require(isInteger ? zero == convert<uint8_t>(zero) : zero == 0 && scale == 1,
          "the zero point or the scale does not suit the type");
  if (a.size() < 2 || a.size() != b.size() || a.back() != b[b.size() - 2] ||
      !std::equal(a.begin(), a.end() - 2, b.begin()))
    fail("cannot multiply {} by {}", formatShape(a), formatShape(b));
  require(!isInteger || a.back() <= LinearLayer::longestIntegerSum,
          "its sums could overflow 32 bits");
  Shape shape = a;
  shape.back() = b.back();
  return {.results = {{ElementType::F32, shape}},
          .work = isInteger ? Work::ByteProducts : Work::FloatProducts,
          .products = static_cast<double>(elementCount(shape)) * a.back(),
          .rearrangesInputs = true};
}

static void runMatmul(const Call &call, const Buffers &buffers) {
  const Layout &a = call.inputs[0], &b = call.inputs[1];
  size_t column = a.rank() - 1, row = column - 1;
  float zero = call.real("input_zero", 0), scale = call.real("output_scale", 1);
  forEachIndex(call.outputs[0].shape, [&](Dims index) {
    int64_t x = a.offsetOf(index.first(column)),
            y = b.offsetOf(index.first(row)) + index[column] * b.strides[column];
    double sum = 0;
    for (int64_t k = 0; k < a.shape[column]; ++k)
      sum += (load<double>(a.type, buffers.inputs[0], x + k * a.strides[column]) - zero) *
             load<double>(b.type, buffers.inputs[1], y + k * b.strides[row]);
    buffers.output()[call.outputs[0].offsetOf(index)] = sum * scale;
  });
}

static Reaches reachMatmul(const Call &call, size_t axis) {
  size_t row = call.outputs[0].rank() - 2;
  return std::vector{axis <= row ? Reach{axis} : Reach{}, axis != row ? Reach{axis} : Reach{}};
}

constexpr Kernel kernels::matmul = {
    .name = "matmul",
    .minInputs = 2,
    .maxInputs = 2,
    .attributes = {"input_zero", "output_scale"},
    .check = checkMatmul,
    .reference = runMatmul,
    .reach = reachMatmul,
};

} // namespace nncc
