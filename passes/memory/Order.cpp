#include "passes/memory/CallGraph.h"
#include "passes/memory/search/Checker.h"

namespace nncc {

#define GEN_PASS_DEF_ORDERPASS
#include "passes/Passes.h.inc"

static void orderCalls(FuncOp function) {
  CallGraph graph(function);
  std::vector<int> order = memory::orderForLowPeak(graph.schedule);
  if (std::optional<std::string> fault = memory::findOrderFault(graph.schedule, order))
    fail("internal error: {}", *fault);
  graph.arrange(order);
}

namespace {
struct OrderPass : impl::OrderPassBase<OrderPass> {
  void runOnOperation() override {
    if (failed(diagnoseErrors(getOperation().getLoc(), [&] { orderCalls(getOperation()); })))
      signalPassFailure();
  }
};
} // namespace

} // namespace nncc
