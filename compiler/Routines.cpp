#include "compiler/Routines.h"

#include "dialects/nn/RunTime.h"
#include "passes/memory/Storage.h"

namespace nncc {

Shape carriedOffsetsOf(plan::CallOp loop) {
  FuncOp body = loop.getRoutines()[0];
  Shape offsets = {plan::arenaBytes(body)};
  for (int64_t number = 0; number < loop.getSize("carried").fixed(); ++number) {
    int64_t bytes = 0;
    for (Value buffer :
         {body.front().getTerminator()->getOperand(number), Value(loop.getResult(number))}) {
      const SizedLayout &layout = plan::sizedLayoutOf(buffer);
      bytes = std::max(bytes, elementCount(layout.shape.most()) * sizeOf(layout.type));
    }
    offsets.push_back(offsets.back() + alignUp(bytes));
  }
  return offsets;
}

static void provideFor(plan::CallOp control, const Target &target) {
  int64_t scratch = 0;
  double longest = 0;
  for (FuncOp routine : control.getRoutines()) {
    double microseconds = 0;
    for (plan::CallOp call : routine.getOps<plan::CallOp>())
      microseconds += predictMicroseconds(call, target);
    scratch = std::max(scratch, plan::arenaBytes(routine));
    longest = std::max(longest, microseconds);
  }
  if (control.getKernel() == "loop") {
    // A loop with no bound still needs a cost that sums can hold.
    constexpr int64_t mostTrips = 10'000;
    scratch = carriedOffsetsOf(control).back();
    longest *= std::min(control.getSizes("counters")[1].most(), mostTrips);
  }
  mlir::NamedAttrList parameters(control.getParameters());
  parameters.set("microseconds", mlir::Builder(control).getF32FloatAttr(longest));
  control.setParametersAttr(parameters.getDictionary(control.getContext()));
  control.setScratch(scratch);
}

void placeRoutines(mlir::ModuleOp module, const Target &target,
                   llvm::function_ref<void(mlir::ModuleOp)> place) {
  auto provideForCalls = [&](FuncOp function) {
    for (plan::CallOp call : function.getOps<plan::CallOp>())
      if (call.isControl())
        provideFor(call, target);
  };
  // A routine comes before any that calls it.
  for (FuncOp function : llvm::to_vector(module.getOps<FuncOp>())) {
    if (!nn::isRoutine(function))
      continue;
    provideForCalls(function);
    auto own = mlir::ModuleOp::create(function.getLoc());
    module.push_back(own);
    function->moveBefore(own.getBody(), own.getBody()->end());
    place(own);
  }
  llvm::for_each(module.getOps<FuncOp>(), provideForCalls);
}

} // namespace nncc
