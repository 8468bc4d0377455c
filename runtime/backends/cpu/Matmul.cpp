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
  return {shape, dnnl::memory::data_type::f32, strides};
}

class Matmul final : public Primitive {
public:
  /// With `teams` above 1, that many workers each take whole matrices.
  Matmul(const Call &call, const dnnl::primitive_desc &chosen, int teams)
      : Primitive(chosen), a(call.inputs[0]), b(call.inputs[1]), result(call.outputs[0]),
        teams(teams), scratchEach(alignUp(scratchBytes)) {
    scratchBytes = teams * scratchEach;
  }

  void run(const Buffers &buffers) const override {
    Dims batch = Dims(result.shape).first(result.rank() - 2);
    int64_t count = elementCount(batch);
    runTeams(teams, [&](int team) {
      for (int64_t item = count * team / teams; item < count * (team + 1) / teams; ++item) {
        Index at = Index::unravel(item, batch);
        execute({{DNNL_ARG_SRC, buffers.input(0) + a.offsetOf(at)},
                 {DNNL_ARG_WEIGHTS, buffers.input(1) + b.offsetOf(at)},
                 {DNNL_ARG_DST, buffers.output() + result.offsetOf(at)},
                 {DNNL_ARG_SCRATCHPAD,
                  static_cast<std::byte *>(buffers.scratch) + team * scratchEach}});
      }
    });
  }

private:
  Layout a, b, result;
  int teams;
  int64_t scratchEach;
};

} // namespace

Selection selectMatmul(const Call &call) {
  const Layout &result = call.outputs[0];
  if (!call.inputs[0].holdsMatrices() || !call.inputs[1].holdsMatrices() || !result.holdsRows())
    return nullptr;
  int threads = omp_get_max_threads();
  int64_t count = elementCount(Dims(result.shape).first(result.rank() - 2));
  constexpr int64_t evenEnough = 4;
  int teams = count % threads == 0 || count >= evenEnough * threads ? threads : 1;

  WorkerScope workers(teams > 1 ? 1 : threads);
  dnnl::primitive_desc candidates = dnnl::matmul::primitive_desc(
      engine(), describeMatrix(call.inputs[0]), describeMatrix(call.inputs[1]),
      describeMatrix(result), callerScratchAttributes(), /*allow_empty=*/true);
  return advanceToJit(candidates) ? std::make_unique<Matmul>(call, candidates, teams) : nullptr;
}

} // namespace nncc::cpu
