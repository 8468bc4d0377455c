#include "runtime/backends/cuda/Cuda.h"

#include "runtime/kernels/Kernel.h"

#include <utility>

namespace nncc::cuda {
namespace {

using Planner = void (*)(Recipe &, const Call &);

class Planned final : public Implementation {
public:
  Planned(Planner planner, const Call &call, Precision precision) : planner(planner), call(call) {
    write(precision, nullptr);
    Planned::prepare();
    scratchBytes = recipe->scratchBytes;
    repacking = recipe->repacking;
  }

  void prepareOn(const Site &site) override {
    write(recipe->precision, &site);
    if (recipe->scratchBytes > scratchBytes)
      throw std::logic_error(text("'{}' needs more scratch than it asked for", call.kernel));
  }

  void prepare() override {
    if (!std::exchange(isSettled, true))
      recipe->settle();
    name = recipe->name;
  }

  const Report *report() const override { return &recipe->report; }
  void run(const Buffers &buffers) const override { recipe->enqueue(buffers); }

private:
  void write(Precision precision, const Site *site) {
    recipe.emplace(precision, site);
    isSettled = false;
    if (call.outputs.back().elements() > 0)
      planner(*recipe, call);
  }

  Planner planner;
  Call call;
  std::optional<Recipe> recipe;
  bool isSettled = false;
};

} // namespace

std::unique_ptr<Implementation> select(const Call &call, Precision precision) {
  static constexpr std::pair<const Kernel *, Planner> planners[] = {
      {&kernels::applyMask, planApplyMask}, {&kernels::argMaxPool, planPool},
      {&kernels::avgPool, planPool},        {&kernels::avgPoolGradient, planPoolGradient},
      {&kernels::concat, planConcat},       {&kernels::conv, planLayer},
      {&kernels::convTranspose, planLayer}, {&kernels::convWeightGradient, planWeightGradient},
      {&kernels::dense, planLayer},         {&kernels::dropout, planDropout},
      {&kernels::gather, planGather},       {&kernels::map, planMap},
      {&kernels::mapSum, planMapSum},       {&kernels::matmul, planMatmul},
      {&kernels::maxPool, planPool},        {&kernels::maxPoolGradient, planPoolGradient},
      {&kernels::moments, planMoments},     {&kernels::normalize, planNormalize},
      {&kernels::packMask, planPackMask},   {&kernels::reduce, planReduce},
      {&kernels::resample, planResample},   {&kernels::scan, planScan},
      {&kernels::scatter, planScatter},     {&kernels::softmax, planSoftmax},
      {&kernels::topK, planTopK},           {&kernels::iota, planIota},
      {&kernels::nonZero, planNonZero},     {&kernels::roiAlign, planRoiAlign},
      {&kernels::boxNms, planBoxNms},       {&kernels::attention, planAttention},
  };
  const Kernel &kernel = findKernel(call.kernel);
  for (auto [candidate, planner] : planners)
    if (candidate == &kernel)
      return std::make_unique<Planned>(planner, call, precision);
  fail("'{}' has no cuda kernel; cut the graph before it with --output NAME, or use --target cpu",
       call.kernel);
}

} // namespace nncc::cuda
