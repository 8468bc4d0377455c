// The kernels for which the order along an axis matters: top_k and scan.

#include "runtime/core/Function.h"
#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

#include <numeric>

namespace nncc {

/// Visits the first position of each line along the call's axis.
template <typename Visitor>
static void forEachLine(const Call &call, Visitor &&visitor) {
  Shape firsts = call.inputs[0].shape;
  firsts[call.axis()] = 1;
  forEachIndex(firsts, visitor);
}

static Contract checkTopK(const Call &call) {
  Shape shape = call.inputs[0].shape;
  int64_t count = call.integer("count"), size = std::exchange(shape[call.axis()], count);
  require(count >= 0 && count <= size, "cannot take the top {} of {} elements", count, size);
  return {{{call.inputs[0].type, shape}, {ElementType::I64, shape}},
          {},
          size * int64_t{sizeof(int64_t)}};
}

static void runTopK(const Call &call, const Buffers &buffers) {
  const Layout &input = call.inputs[0], &values = call.outputs[0], &indices = call.outputs[1];
  size_t axis = call.axis();
  bool largestFirst = !call.has("smallest");
  std::span ranking(static_cast<int64_t *>(buffers.scratch), input.shape[axis]);
  visitType(input.type, [&]<typename T>(T) {
    forEachLine(call, [&](Index position) {
      const T *line = buffers.input<T>() + input.offsetOf(position);
      // NaN ranks above every number.
      auto key = [&](int64_t i) {
        T value = line[i * input.strides[axis]];
        bool isNan = std::isnan(convert<float>(value));
        return std::pair(isNan, isNan ? T{} : value);
      };
      std::iota(ranking.begin(), ranking.end(), 0);
      std::ranges::partial_sort(
          ranking, ranking.begin() + values.shape[axis], [&](int64_t i, int64_t j) {
            return key(i) == key(j) ? i < j : (key(i) > key(j)) == largestFirst;
          });
      for (int64_t source : ranking.first(values.shape[axis])) {
        buffers.output<T>(0)[values.offsetOf(position)] = line[source * input.strides[axis]];
        buffers.output<int64_t>(1)[indices.offsetOf(position)] = source;
        ++position[axis];
      }
    });
  });
}

static Contract checkScan(const Call &call) {
  call.axis();
  Function combiner = functionAt(call.integer("combiner"));
  require(combiner == Function::Add || combiner == Function::Mul, "cannot scan with '{}'",
          nameOf(combiner));
  return {{{call.inputs[0].type, call.inputs[0].shape}}, {0}};
}

static void runScan(const Call &call, const Buffers &buffers) {
  const Layout &input = call.inputs[0];
  size_t axis = call.axis();
  Function combiner = functionAt(call.integer("combiner"));
  visitType(input.type, [&]<typename T>(T) {
    forEachLine(call, [&](Index position) {
      for (T total = convert<T>(combiner == Function::Mul ? 1 : 0);
           position[axis] < input.shape[axis]; ++position[axis]) {
        total = combine(combiner, total, buffers.input<T>()[input.offsetOf(position)]);
        buffers.output<T>()[call.outputs[0].offsetOf(position)] = total;
      }
    });
  });
}

constexpr Kernel kernels::topK = {
    .name = "top_k",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axis", "count", "smallest"},
    .check = checkTopK,
    .reference = runTopK,
    .reach = reachBesideAxis,
};
constexpr Kernel kernels::scan = {
    .name = "scan",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {"axis", "combiner"},
    .check = checkScan,
    .reference = runScan,
    .reach = reachBesideAxis,
};

} // namespace nncc
