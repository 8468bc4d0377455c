// Batches of matrix products, read in place through any strides. Each is a dense layer whose weight
// is the second factor.

#include "runtime/backends/cpu/Parts.h"
#include "runtime/backends/cpu/Vector.h"
#include "runtime/backends/cpu/conv/ProductLayer.h"
#include "runtime/kernels/Kernel.h"

#include <cstring>

namespace nncc::cpu {
namespace {

using conv::ProductLayer;

Layout matrixOf(const Layout &operand) {
  return {.type = operand.type,
          .shape = {operand.shape.end() - 2, operand.shape.end()},
          .strides = {operand.strides.end() - 2, operand.strides.end()},
          .packing = {}};
}

std::unique_ptr<ProductLayer> layerFor(const Layout &a, const Layout &b, const Layout &result) {
  const Layout bias = Layout::rowMajor(ElementType::F32, Shape{b.shape[1]});
  const Call dense{kernels::dense.name, {a, b.transposed(Shape{1, 0}), bias}, {result}, {}};
  return std::make_unique<ProductLayer>(dense, LinearLayer(dense), a, result);
}

class Matmul final : public Implementation {
public:
  explicit Matmul(const Call &call)
      : a(call.inputs[0]), b(call.inputs[1]), result(call.outputs[0]),
        layer(layerFor(matrixOf(a), matrixOf(b), matrixOf(result))),
        zero(call.real("input_zero", 0)), scale(call.real("output_scale", 1)) {
    name = a.type == ElementType::F32 ? "simd:matmul" : "simd:int8_matmul";
    scratchBytes = layer->scratchBytes;
    if (zero == 0)
      return;
    const Layout zeros = Layout::rowMajor(a.type, Shape{1, a.shape.back()});
    const Layout shifts = Layout::rowMajor(result.type, Shape{1, result.shape.back()});
    onZeroPoints = layerFor(zeros, matrixOf(b), shifts);
    zerosAt = std::max(scratchBytes, onZeroPoints->scratchBytes);
    shiftsAt = zerosAt + alignUp(zeros.byteRange().second);
    scratchBytes = shiftsAt + shifts.byteRange().second;
  }

  void run(const Buffers &buffers) const override {
    forEachIndex(Dims(result.shape).first(result.rank() - 2), [&](const Index &at) {
      const std::byte *left = buffers.input<std::byte>(0) + a.offsetOf(at) * sizeOf(a.type);
      const std::byte *right = buffers.input<std::byte>(1) + b.offsetOf(at) * sizeOf(b.type);
      const conv::Finish finish{.output = buffers.output() + result.offsetOf(at),
                                .shifts =
                                    onZeroPoints ? findShifts(right, buffers.scratch) : nullptr,
                                .scale = scale};
      layer->multiply(left, right, finish, buffers.scratch);
    });
  }

private:
  /// A row of zero points gives what each column's sums have too much.
  const float *findShifts(const std::byte *right, void *scratch) const {
    auto *bytes = static_cast<std::byte *>(scratch);
    auto *shifts = reinterpret_cast<float *>(bytes + shiftsAt);
    std::memset(bytes + zerosAt, zero, a.shape.back());
    onZeroPoints->multiply(bytes + zerosAt, right, {.output = shifts, .scale = -1}, scratch);
    return shifts;
  }

  Layout a, b, result;
  std::unique_ptr<ProductLayer> layer, onZeroPoints;
  uint8_t zero;
  float scale;
  /// What follows the layers' own scratch.
  int64_t zerosAt = 0, shiftsAt = 0;
};

/// One row uses each element of the second factor once, so that is read where it lies.
Selection selectRowTimesMatrix(const Call &call) {
  const size_t row = call.outputs[0].rank() - 2, column = row + 1;
  if (!call.inputs[1].isContiguousAlong(column) || call.outputs[0].shape[column] == 1) {
    // Transposed, it is a layer with one filter.
    Shape swap = rowMajorOrder(column + 1);
    std::swap(swap[row], swap[column]);
    Call swapped{call.kernel,
                 {call.inputs[1].transposed(swap), call.inputs[0].transposed(swap)},
                 {call.outputs[0].transposed(swap)},
                 {}};
    auto product = std::make_shared<Matmul>(swapped);
    auto body = [product](const Buffers &buffers) {
      const std::array factors = {buffers.inputs[1], buffers.inputs[0]};
      product->run({factors, buffers.outputs, buffers.scratch});
    };
    return implement("simd:matmul", body, product->scratchBytes);
  }
  return implement("simd:matmul", [=](const Buffers &buffers) {
    const Layout &a = call.inputs[0], &b = call.inputs[1], &result = call.outputs[0];
    forEachIndex(Dims(result.shape).first(row), [&](const Index &at) {
      constexpr int64_t rowsAtOnce = 8;
      std::array<const float *, rowsAtOnce> rows;
      std::array<float, rowsAtOnce> weights;
      forEachPart({0, a.shape[column]}, rowsAtOnce, [&](Range some) {
        for (int64_t k = some.begin; k < some.end; ++k) {
          rows[k - some.begin] = buffers.input(1) + b.offsetOf(at) + k * b.strides[row];
          weights[k - some.begin] = buffers.input(0)[a.offsetOf(at) + k * a.strides[column]];
        }
        simd::blendRows(buffers.output() + result.offsetOf(at), std::span(rows).first(some.size()),
                        weights.data(), /*accumulate=*/some.begin > 0, result.shape[column]);
      });
    });
  });
}

Selection selectPart(const Call &call) {
  bool isFloat = call.inputs[0].type == ElementType::F32;
  if (isFloat && TargetScope::current().oneDnn == OneDnnUse::WhereverItCan)
    if (Selection chosen = selectOneDnnPart(call))
      return chosen;
  if (isFloat && matrixOf(call.outputs[0]).shape[0] == 1)
    return selectRowTimesMatrix(call);
  return std::make_unique<Matmul>(call);
}

} // namespace

Selection selectMatmul(const Call &call) {
  const Layout &result = call.outputs[0];
  if (!result.holdsRows())
    return nullptr;
  // Workers that share the rows would each pack the whole second factor.
  constexpr int64_t fewestColumns = 64;
  int teams = conv::teamsFor(inferResults(call).products, call.inputs[1].elements());
  Shape axes = rowMajorOrder(result.rank() - 1);
  if (result.shape.back() >= std::min(fewestColumns * teams, result.shape[axes.back()] + 1))
    ++axes.back();
  return selectInParts(call, {axes, teams}, selectPart);
}

} // namespace nncc::cpu
