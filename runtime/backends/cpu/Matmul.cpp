// Batches of matrix products, read in place through any strides: oneDNN does one matrix at a time.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/OneDnn.h"
#include "runtime/core/Index.h"

namespace nncc::cpu {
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
  /// With `teams` above 1, that many workers each take whole matrices.
  Matmul(const Call &call, const dnnl::primitive_desc &chosen, int teams)
      : Primitive(chosen), a(call.inputs[0]), b(call.inputs[1]), result(call.outputs[0]),
        teams(teams), zero(call.real("input_zero", 0)), scratchEach(alignUp(scratchBytes)) {
    scratchBytes = teams * scratchEach;
    attributeLayout = {{1}, dnnl::memory::data_type::s32, dnnl::memory::format_tag::a};
  }

  void run(const Buffers &buffers) const override {
    Dims batch = Dims(result.shape).first(result.rank() - 2);
    int64_t count = elementCount(batch);
    runTeams(teams, [&](int team) {
      for (int64_t item = count * team / teams; item < count * (team + 1) / teams; ++item) {
        Index at = Index::unravel(item, batch);
        execute({{DNNL_ARG_SRC, buffers.input<std::byte>(0) + a.offsetOf(at) * sizeOf(a.type)},
                 {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, zero != 0 ? &zero : nullptr},
                 {DNNL_ARG_WEIGHTS, buffers.input<std::byte>(1) + b.offsetOf(at) * sizeOf(b.type)},
                 {DNNL_ARG_DST, buffers.output() + result.offsetOf(at)},
                 {DNNL_ARG_SCRATCHPAD,
                  static_cast<std::byte *>(buffers.scratch) + team * scratchEach}});
      }
    });
  }

private:
  Layout a, b, result;
  int teams;
  int32_t zero;
  int64_t scratchEach;
};

/// Without VNNI, oneDNN's int8 product saturates and allocates. Floats hold its terms exactly.
class WidenedMatmul final : public Implementation {
public:
  explicit WidenedMatmul(const Call &call) {
    Call widened{call.kernel, {}, call.outputs, {}};
    for (const Layout &input : call.inputs) {
      starts.push_back(scratchBytes);
      scratchBytes +=
          alignUp(widened.inputs.emplace_back(Layout::rowMajor(ElementType::F32, input.shape))
                      .byteRange()
                      .second);
    }
    conversions[0] = selectConversion(call.inputs[0], widened.inputs[0], call.real("input_zero", 0),
                                      call.real("output_scale", 1));
    conversions[1] = selectConversion(call.inputs[1], widened.inputs[1]);
    product = selectImplementation(Backend::Cpu, widened);
    name = product->name;
    starts.push_back(std::exchange(scratchBytes, scratchBytes + product->scratchBytes));
  }

  void prepare() override { product->prepare(); }

  void run(const Buffers &buffers) const override {
    auto *scratch = static_cast<std::byte *>(buffers.scratch);
    std::array<void *, 2> widened = {scratch + starts[0], scratch + starts[1]};
    for (size_t i = 0; i < widened.size(); ++i)
      conversions[i]->run({buffers.inputs.subspan(i, 1), {&widened[i], 1}});
    product->run({widened, buffers.outputs, scratch + starts[2]});
  }

private:
  Shape starts;
  std::array<Selection, 2> conversions;
  Selection product;
};

Selection selectPrimitive(const Call &call) {
  const Layout &result = call.outputs[0];
  if (!call.inputs[0].holdsMatrices() || !call.inputs[1].holdsMatrices() || !result.holdsRows())
    return nullptr;
  int threads = omp_get_max_threads();
  int64_t count = elementCount(Dims(result.shape).first(result.rank() - 2));
  constexpr int64_t evenEnough = 4;
  int teams = count % threads == 0 || count >= evenEnough * threads ? threads : 1;

  WorkerScope workers(teams > 1 ? 1 : threads);
  dnnl::primitive_attr attributes = callerScratchAttributes();
  if (call.real("input_zero", 0) != 0)
    attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
  if (float scale = call.real("output_scale", 1); scale != 1) {
    dnnl::post_ops scaling;
    scaling.append_eltwise(dnnl::algorithm::eltwise_linear, scale, 0);
    attributes.set_post_ops(scaling);
  }
  dnnl::primitive_desc candidates = dnnl::matmul::primitive_desc(
      engine(), describeMatrix(call.inputs[0]), describeMatrix(call.inputs[1]),
      describeMatrix(result), attributes, /*allow_empty=*/true);
  if (!advanceToJit(candidates) ||
      (call.inputs[0].type != ElementType::F32 && addsPairsIn16Bits(candidates)))
    return nullptr;
  return std::make_unique<Matmul>(call, candidates, teams);
}

} // namespace

Selection selectMatmul(const Call &call) {
  Selection direct = selectPrimitive(call);
  if (direct || call.inputs[0].type == ElementType::F32)
    return direct;
  return std::make_unique<WidenedMatmul>(call);
}

} // namespace nncc::cpu
