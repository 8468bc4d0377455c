// The kernels that read a matrix of weights in a narrow coding.

#include "runtime/kernels/Coding.h"

#include "runtime/core/Index.h"
#include "runtime/kernels/Indexing.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

const char *nameOf(Coding::Kind kind) {
  return std::array{"f32", "f16", "bf16", "int8", "int4"}[kind];
}

Coding Coding::of(Dims attribute) {
  return {static_cast<Kind>(attribute[0]), attribute[1], attribute[2], attribute[3],
          attribute[4] != 0};
}

Coding Coding::of(const Call &call, const Layout &coded) {
  const Shape &numbers = call.sizes("coding", 5, 0);
  const Coding coding = of(numbers);
  require(numbers[0] <= Int4 && coding.rows > 0 && coding.columns > 0 && coding.blockColumns > 0 &&
              coding.blockColumns % 2 == 0 && numbers[4] <= hasScales(coding.kind),
          "{} is no coding", formatShape(numbers));
  requireType(coded, ElementType::U8, "coded weight");
  requireShape(coded, Shape{coding.bytes()}, "coded weight");
  require(coded.isRowMajor(), "a coded weight must be contiguous");
  return coding;
}

static Contract checkCodedDense(const Call &call) {
  const Coding coding = Coding::of(call, call.inputs[1]);
  requireType(call.inputs[0], ElementType::F32, "input");
  Shape shape = call.inputs[0].shape;
  const auto [depth, filters] = coding.depthAndFilters(call.has("transposed"));
  if (shape.empty() || shape.back() != depth)
    fail("a {} input does not suit a weight with {} columns", formatShape(shape), depth);
  shape.back() = filters;
  return {.results = {{ElementType::F32, shape}},
          .work = Work::FloatProducts,
          .products = static_cast<double>(elementCount(shape)) * depth,
          .rearrangesInputs = true};
}

static void runCodedDense(const Call &call, const Buffers &buffers) {
  const Coding coding = Coding::of(call, call.inputs[1]);
  const Layout &input = call.inputs[0], &result = call.outputs[0];
  const bool isTransposed = call.has("transposed");
  forEachIndex(result.shape, [&](Dims index) {
    const float *terms = buffers.input() + input.offsetOf(index.first(index.size() - 1));
    double sum = 0;
    for (int64_t term = 0; term < input.shape.back(); ++term) {
      const auto [row, column] =
          isTransposed ? std::pair(term, index.back()) : std::pair(index.back(), term);
      sum += static_cast<double>(coding.weightAt(buffers.input<std::byte>(1), row, column)) *
             terms[term * input.strides.back()];
    }
    buffers.output()[result.offsetOf(index)] = sum;
  });
}

static Reaches reachCodedDense(const Call &call, size_t axis) {
  return axis + 1 < call.outputs[0].rank() ? Reaches(std::vector<Reach>{{axis}, {}}) : std::nullopt;
}

static Contract checkCodedGather(const Call &call) {
  const Coding coding = Coding::of(call, call.inputs[0]);
  return {{{ElementType::F32, {indexCount(call), coding.columns}}}};
}

static void runCodedGather(const Call &call, const Buffers &buffers) {
  const Coding coding = Coding::of(call.integers("coding"));
  const Layout &result = call.outputs[0];
  for (int64_t i = 0; i < result.shape[0]; ++i)
    coding.decodeRow(buffers.input<std::byte>(), indexAt(call, buffers, i, coding.rows),
                     [out = buffers.output() + i * result.strides[0], step = result.strides[1]](
                         int64_t column, float weight) { out[column * step] = weight; });
}

static Reaches reachCodedGather(const Call &, size_t axis) {
  return axis == 0 ? Reaches(std::vector<Reach>{{}, {0}}) : std::nullopt;
}

constexpr Kernel kernels::codedDense = {
    .name = "coded_dense",
    .minInputs = 2,
    .maxInputs = 2,
    .attributes = {"coding", "transposed"},
    .check = checkCodedDense,
    .reference = runCodedDense,
    .reach = reachCodedDense,
    .since = 2,
};
constexpr Kernel kernels::codedGather = {
    .name = "coded_gather",
    .minInputs = 2,
    .maxInputs = 2,
    .attributes = {"coding", "from_start"},
    .check = checkCodedGather,
    .reference = runCodedGather,
    .reach = reachCodedGather,
    .since = 2,
};

} // namespace nncc
