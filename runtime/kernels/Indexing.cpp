#include "runtime/kernels/Indexing.h"

#include "runtime/core/Copy.h"
#include "runtime/core/Function.h"
#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

namespace nncc {

int64_t indexCount(const Call &call) {
  const Layout &indices = call.inputs[1];
  require(indices.rank() == 1 &&
              (indices.type == ElementType::I64 || indices.type == ElementType::I32),
          "indices must be a vector of int32 or int64, got {}", nameOf(indices.type));
  return indices.shape[0];
}

/// The first input's shape with one position along the axis for each index.
static Shape indexedShape(const Call &call) {
  Shape shape = call.inputs[0].shape;
  shape[call.axis()] = indexCount(call);
  return shape;
}

static Contract checkGather(const Call &call) {
  return {{{call.inputs[0].type, indexedShape(call)}}};
}

static void runGather(const Call &call, const Buffers &buffers) {
  const Layout &input = call.inputs[0], &output = call.outputs[0];
  size_t axis = call.axis();
  visitType(input.type, [&]<typename T>(T) {
    forEachIndex(output.shape, [&](const Index &position) {
      Index source = position;
      source[axis] = indexAt(call, buffers, position[axis], input.shape[axis]);
      buffers.output<T>()[output.offsetOf(position)] = buffers.input<T>()[input.offsetOf(source)];
    });
  });
}

static Contract checkScatter(const Call &call) {
  requireShape(call.inputs[2], indexedShape(call), "tensor of updates");
  requireType(call.inputs[2], call.inputs[0].type, "tensor of updates");
  Function combiner = functionAt(call.integer("combiner"));
  require(arityOf(combiner) <= 2 && isDefinedOnFloats(combiner) && isDefinedOnIntegers(combiner),
          "cannot combine updates with '{}'", nameOf(combiner));
  return {{{call.inputs[0].type, call.inputs[0].shape}}, {0}};
}

static void runScatter(const Call &call, const Buffers &buffers) {
  const Layout &updates = call.inputs[2], &output = call.outputs[0];
  size_t axis = call.axis();
  Function combiner = functionAt(call.integer("combiner"));
  if (buffers.inputs[0] != buffers.outputs[0])
    copyElements(buffers.inputs[0], call.inputs[0], buffers.outputs[0], output);
  visitType(output.type, [&]<typename T>(T) {
    forEachIndex(updates.shape, [&](const Index &position) {
      Index target = position;
      target[axis] = indexAt(call, buffers, position[axis], output.shape[axis]);
      T &element = buffers.output<T>()[output.offsetOf(target)];
      element = combine(combiner, buffers.input<T>(2)[updates.offsetOf(position)], element);
    });
  });
}

static Reaches reachGather(const Call &call, size_t axis) {
  if (axis != call.axis())
    return std::vector<Reach>{{axis}, {}};
  if (call.has("repeats") && call.inputs[1].shape[0] == checkedMul(call.inputs[0].shape[axis],
                                                                   call.sizes("repeats", 1, 2)[0]))
    return std::vector<Reach>{{.axis = axis, .repeats = call.integer("repeats")}, {}};
  return std::vector<Reach>{{}, {0}};
}

/// Indices that repeat each position in turn serve any part, from the right place among the first.
static void narrowGather(Call &call, size_t axis, Range results, Range) {
  const int64_t repeats = (*reachGather(call, axis))[0].repeats;
  if (axis == call.axis() && repeats > 1) {
    Layout &indices = call.inputs[1];
    indices.offset += results.begin % repeats * indices.strides[0];
    indices.shape[0] = results.size();
  }
  call.attributes.erase("repeats");
}

static Reaches reachScatter(const Call &call, size_t axis) {
  return axis == call.axis() ? Reaches() : std::vector<Reach>{{axis}, {}, {axis}};
}

constexpr Kernel kernels::gather = {
    .name = "gather",
    .minInputs = 2,
    .maxInputs = 2,
    .attributes = {"axis", "from_start", {"repeats", 2}},
    .check = checkGather,
    .reference = runGather,
    .reach = reachGather,
    .narrowAttributes = narrowGather,
};
constexpr Kernel kernels::scatter = {
    .name = "scatter",
    .minInputs = 3,
    .maxInputs = 3,
    .attributes = {"axis", "combiner"},
    .check = checkScatter,
    .reference = runScatter,
    .reach = reachScatter,
};

} // namespace nncc
