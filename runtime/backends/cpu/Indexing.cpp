// Kernels that pick elements: gather, scatter and top_k.

#include "runtime/kernels/Indexing.h"
#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/TypedRows.h"
#include "runtime/backends/cpu/Vector.h"

#include <bit>

namespace nncc::cpu {

/// Throws for the first index that is out of range, before anything is written.
static void checkIndices(const Call &call, const Buffers &buffers, int64_t size) {
  for (int64_t i = 0; i < call.inputs[1].shape[0]; ++i)
    indexAt(call, buffers, i, size);
}

Selection selectGather(const Call &call) {
  std::optional<AxisSplit> split = splitAlongAxis(call);
  if (!split)
    return nullptr;
  return implement("threaded:gather", [call, split = *split](const Buffers &buffers) {
    int64_t count = call.inputs[1].shape[0];
    checkIndices(call, buffers, split.length);
    visitType(call.inputs[0].type, [&]<typename T>(T) {
      parallelFor(split.outer * count, split.inner, [&](int64_t row, int64_t end) {
        for (; row < end; ++row) {
          int64_t source =
              row / count * split.length + indexAt(call, buffers, row % count, split.length);
          std::copy_n(buffers.input<T>() + source * split.inner, split.inner,
                      buffers.output<T>() + row * split.inner);
        }
      });
    });
  });
}

/// Writes rows of floats from any strides, as a cache takes its new tokens.
static Selection selectRowWrites(const Call &call) {
  const Layout &updates = call.inputs[2], &output = call.outputs[0];
  const size_t axis = call.axis(), last = output.rank() - 1;
  if (axis == last || updates.type != ElementType::F32 || call.inputs[0].type != output.type ||
      !updates.isContiguousAlong(last) || !output.isContiguousAlong(last))
    return nullptr;

  return implement("simd:scatter", [=, copy = selectCopy(call.inputs[0], output)](
                                       const Buffers &buffers) {
    checkIndices(call, buffers, output.shape[axis]);
    if (buffers.inputs[0] != buffers.outputs[0])
      copy->run(buffers);
    forEachIndex(Dims(updates.shape).first(last), [&](const Index &row) {
      Index target = row;
      target[axis] = indexAt(call, buffers, row[axis], output.shape[axis]);
      simd::convertRow(output.type,
                       buffers.output<std::byte>() + output.offsetOf(target) * sizeOf(output.type),
                       updates.type, buffers.input(2) + updates.offsetOf(row), updates.shape[last]);
    });
  });
}

Selection selectScatter(const Call &call) {
  const Layout &updates = call.inputs[2], &output = call.outputs[0];
  std::optional<AxisSplit> split =
      splitAlongAxis({call.kernel, {output}, {updates}, call.attributes});
  const Function combiner = functionAt(call.integer("combiner"));
  if (!split || call.hasNarrowFloats())
    return combiner == Function::Identity ? selectRowWrites(call) : nullptr;
  if (output.type != ElementType::F32 ||
      (combiner != Function::Add && combiner != Function::Identity))
    return nullptr;
  auto [outer, length, inner] = *split;
  int64_t count = call.inputs[1].shape[0];
  int teams = usefulWorkers(updates.elements());
  auto body = [=, copy = selectCopy(call.inputs[0], output)](const Buffers &buffers) {
    checkIndices(call, buffers, length);
    if (buffers.inputs[0] != buffers.outputs[0])
      copy->run(buffers);
    // Each row belongs to one team, so repeated indices take effect in order.
    runTeams(teams, [&](int team) {
      for (int64_t update = 0; update < outer * count; ++update) {
        int64_t row = update / count * length + indexAt(call, buffers, update % count, length);
        float *out = buffers.output() + row * inner;
        if (row % teams != team)
          continue;
        const float *given = buffers.input(2) + update * inner;
        if (combiner == Function::Add)
          simd::apply(Function::Add, out, out, given, nullptr, inner);
        else
          std::copy_n(given, inner, out);
      }
    });
  };
  return implement("simd:scatter", std::move(body));
}

/// An integer that is smaller for what ranks earlier: the value in the high half, then the
/// position.
static uint64_t rankOf(float value, uint32_t position, bool largestFirst) {
  // Adding zero makes -0 equal to 0, and NaN ranks above every number.
  auto bits = std::bit_cast<uint32_t>(std::isnan(value) ? NAN : value + 0.0f);
  uint32_t ascending = bits >> 31 ? ~bits : bits | 1u << 31;
  return uint64_t{largestFirst ? ~ascending : ascending} << 32 | position;
}

Selection selectTopK(const Call &call) {
  std::optional<AxisSplit> split = splitAlongAxis(call);
  if (!split || call.outputs[1].strides != call.outputs[0].strides)
    return nullptr;
  if (call.integer("count") == 1)
    return selectFirstRank(call, *split);
  if (call.inputs[0].type != ElementType::F32 ||
      split->length > std::numeric_limits<int32_t>::max())
    return nullptr;
  auto [outer, length, inner] = *split;
  int64_t lines = outer * inner, count = call.integer("count");
  int teams = std::min<int64_t>(workerCount(), lines);
  bool largestFirst = !call.has("smallest");
  auto body = [=](const Buffers &buffers) {
    runTeams(teams, [&](int team) {
      std::span ranks(static_cast<uint64_t *>(buffers.scratch) + team * length, length);
      for (int64_t line = lines * team / teams; line < lines * (team + 1) / teams; ++line) {
        const float *in = buffers.input() + line / inner * length * inner + line % inner;
        for (int64_t i = 0; i < length; ++i)
          ranks[i] = rankOf(in[i * inner], i, largestFirst);
        std::ranges::nth_element(ranks, ranks.begin() + count);
        std::ranges::sort(ranks.first(count));
        for (int64_t i = 0, out = line / inner * count * inner + line % inner; i < count;
             ++i, out += inner) {
          auto source = static_cast<uint32_t>(ranks[i]);
          buffers.output(0)[out] = in[source * inner];
          buffers.output<int64_t>(1)[out] = source;
        }
      }
    });
  };
  return implement("threaded:top_k", body, teams * length * sizeof(uint64_t));
}

} // namespace nncc::cpu
