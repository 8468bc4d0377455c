// The kernels that combine the elements along some axes: reduce, softmax, moments and normalize.

#include "runtime/kernels/Reduce.h"

#include "runtime/core/Function.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

static Contract checkReduce(const Call &call) {
  using enum Function;
  Function combiner = functionAt(call.integer("combiner"));
  require(combiner == Add || combiner == Mul || combiner == Min || combiner == Max,
          "cannot reduce with '{}'", nameOf(combiner));
  require(!call.has("average") || combiner == Add, "only a sum can be averaged");
  return {{{call.inputs[0].type, reducedShape(call.inputs[0].shape, call.axes())}}};
}

static void runReduce(const Call &call, const Buffers &buffers) {
  using enum Function;
  const Layout &input = call.inputs[0], &output = call.outputs[0];
  Function combiner = functionAt(call.integer("combiner"));
  int64_t divisor = call.has("average") ? elementCount(permuted(input.shape, call.axes())) : 1;
  float identity = combiner == Add   ? 0
                   : combiner == Mul ? 1
                   : combiner == Min ? INFINITY
                                     : -INFINITY;
  forEachGroup(call.inputs[0].shape, call.axes(), [&](const Index &first, auto forEachMember) {
    int64_t place = output.offsetOf(first);
    if (input.type == ElementType::F32) {
      double total = identity;
      forEachMember([&](Dims member) {
        float value = buffers.input()[input.offsetOf(member)];
        total = combiner == Add ? total + value : apply(combiner, static_cast<float>(total), value);
      });
      buffers.output()[place] = total / divisor;
      return;
    }
    // Storing the identity first brings it into the type's range.
    store(output.type, buffers.outputs[0], place,
          output.type == ElementType::Bool ? std::max(identity, 0.0f) : identity);
    auto total = load<int64_t>(output.type, buffers.outputs[0], place);
    forEachMember([&](Dims member) {
      total = apply(combiner, total,
                    load<int64_t>(input.type, buffers.inputs[0], input.offsetOf(member)));
    });
    store(output.type, buffers.outputs[0], place, apply(Div, total, divisor));
  });
}

static Contract checkSoftmax(const Call &call) {
  requireType(call.inputs[0], ElementType::F32, "tensor");
  call.axes();
  return {{{ElementType::F32, call.inputs[0].shape}}, {0}};
}

static void runSoftmax(const Call &call, const Buffers &buffers) {
  auto x = [&](Dims index) -> double { return buffers.input()[call.inputs[0].offsetOf(index)]; };
  bool takeLog = call.has("log");
  forEachGroup(call.inputs[0].shape, call.axes(), [&](Dims, auto forEachMember) {
    double largest = -INFINITY, sum = 0;
    forEachMember([&](Dims member) { largest = std::max(largest, x(member)); });
    forEachMember([&](Dims member) { sum += std::exp(x(member) - largest); });
    forEachMember([&](Dims member) {
      buffers.output()[call.outputs[0].offsetOf(member)] =
          takeLog ? x(member) - largest - std::log(sum) : std::exp(x(member) - largest) / sum;
    });
  });
}

/// Calls `visitor(first, forEachMember, mean, variance)` for each group of the input.
template <typename Visitor>
static void forEachGroupWithMoments(const Call &call, const Buffers &buffers, Visitor &&visitor) {
  const Layout &input = call.inputs[0];
  auto x = [&](Dims index) -> double { return buffers.input()[input.offsetOf(index)]; };
  double count = elementCount(permuted(input.shape, call.axes()));
  forEachGroup(input.shape, call.axes(), [&](Dims first, auto forEachMember) {
    double sum = 0, squares = 0;
    forEachMember([&](Dims member) { sum += x(member); });
    forEachMember([&](Dims member) { squares += std::pow(x(member) - sum / count, 2); });
    visitor(first, forEachMember, sum / count, squares / count);
  });
}

static Contract checkMoments(const Call &call) {
  requireType(call.inputs[0], ElementType::F32, "tensor");
  Contract::Result result{ElementType::F32, reducedShape(call.inputs[0].shape, call.axes())};
  return {{result, result}};
}

static void runMoments(const Call &call, const Buffers &buffers) {
  forEachGroupWithMoments(call, buffers, [&](Dims first, auto, double mean, double variance) {
    buffers.output(0)[call.outputs[0].offsetOf(first)] = mean;
    buffers.output(1)[call.outputs[1].offsetOf(first)] = variance;
  });
}

static Contract checkNormalize(const Call &call) {
  require(call.real("epsilon") >= 0, "epsilon must not be negative, got {}", call.real("epsilon"));
  return checkSoftmax(call);
}

static void runNormalize(const Call &call, const Buffers &buffers) {
  auto normalize = [&](Dims, auto forEachMember, double mean, double variance) {
    if (call.has("uncentred"))
      variance += std::pow(std::exchange(mean, 0), 2);
    double deviation = std::sqrt(variance + call.real("epsilon"));
    forEachMember([&](Dims member) {
      buffers.output()[call.outputs[0].offsetOf(member)] =
          (buffers.input()[call.inputs[0].offsetOf(member)] - mean) / deviation;
    });
  };
  forEachGroupWithMoments(call, buffers, normalize);
}

constexpr Kernel kernels::reduce = {
    .name = "reduce",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axes", "combiner", "average"},
    .check = checkReduce,
    .reference = runReduce,
    .reach = reachBesideAxes,
};
constexpr Kernel kernels::softmax = {
    .name = "softmax",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axes", "log"},
    .check = checkSoftmax,
    .reference = runSoftmax,
    .reach = reachBesideAxes,
};
constexpr Kernel kernels::moments = {
    .name = "moments",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axes"},
    .check = checkMoments,
    .reference = runMoments,
    .reach = reachBesideAxes,
};
constexpr Kernel kernels::normalize = {
    .name = "normalize",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axes", "epsilon", {"uncentred", 2}},
    .check = checkNormalize,
    .reference = runNormalize,
    .reach = reachBesideAxes,
};

} // namespace nncc
