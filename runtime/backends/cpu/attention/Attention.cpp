// Attention a tile of scores at a time. The lanes of a vector hold queries, so the keys and the
// values are the rows of both products, and are read where they lie.

#include "runtime/backends/cpu/Tiling.h"
#include "runtime/backends/cpu/attention/RunningSoftmax.h"
#include "runtime/backends/cpu/attention/Scoring.h"
#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace {

using conv::Product;
using enum Attention::Input;

constexpr int64_t mostQueries = 64, mostKeys = 128, columnsEachVector = 16;
/// With no more queries, a vector of them would be nearly empty, so each runs alone.
constexpr int64_t fewQueries = 3;

int64_t columnsFor(int64_t queries) {
  return queries == 1 ? 1 : ceilDiv(queries, columnsEachVector) * columnsEachVector;
}

/// `count` rows that lie `step` floats apart, each of which gives a row of `columns` results.
std::vector<Product::Row> rowsOf(int64_t count, int64_t step, int64_t columns) {
  std::vector<Product::Row> rows(count);
  for (int64_t i = 0; i < count; ++i)
    rows[i] = {i * step * Product::wordBytes, i * columns};
  return rows;
}

/// What all blocks with one number of queries share.
struct Block {
  Block(const Attention &attention, int64_t queries, int64_t keyStep)
      : columns(columnsFor(queries)), keyRows(rowsOf(mostKeys, keyStep, columns)),
        valueRows(rowsOf(attention.width, 1, columns)),
        whole(attention, queries, std::min(attention.keys, mostKeys), columns),
        last(attention, queries, (attention.keys - 1) % mostKeys + 1, columns) {}

  int64_t columns;
  std::vector<Product::Row> keyRows, valueRows;
  TileScoring whole, last;
};

class TiledAttention final : public Implementation {
public:
  explicit TiledAttention(const Call &call)
      : attention(call), operands{call.inputs[Queries], call.inputs[Keys], call.inputs[Values]},
        result(call.outputs[0]), row(attention.batch.size()),
        queriesAtOnce(attention.queries <= fewQueries ? 1
                                                      : std::min(attention.queries, mostQueries)),
        blocks(ceilDiv(attention.queries, queriesAtOnce)),
        tasks(elementCount(attention.batch) * blocks),
        whole(attention, queriesAtOnce, stepOf(Keys)),
        last(attention, (attention.queries - 1) % queriesAtOnce + 1, stepOf(Keys)),
        scratch(whole.columns *
                (attention.depth + attention.width + 2 + std::min(attention.keys, mostKeys))) {
    name = "simd:attention";
    const int64_t read = operands[Keys].elements() + operands[Values].elements();
    teams = std::min<int64_t>(conv::teamsFor(inferResults(call).products, read), tasks);
    scratchBytes = teams * scratch.bytes;
  }

  void run(const Buffers &buffers) const override {
    runTeams(teams, [&](int team) {
      TargetScope alone(TargetScope::current().withWorkers(1));
      // In turns, since a causal mask leaves later blocks more to do.
      for (int64_t task = team; task < tasks; task += teams) {
        const int64_t first = task % blocks * queriesAtOnce;
        attend(buffers, Index::unravel(task / blocks, attention.batch),
               {first, std::min(first + queriesAtOnce, attention.queries)},
               scratch.of(team, buffers.scratch));
      }
    });
  }

private:
  int64_t stepOf(Attention::Input input) const { return operands[input].strides[row]; }

  void attend(const Buffers &buffers, Dims head, Range queries, float *room) const {
    const Block &block = queries.end == attention.queries ? last : whole;
    auto take = [&](int64_t rows) { return std::exchange(room, room + rows * block.columns); };
    auto tokenOf = [&](Attention::Input input, int64_t token) {
      return buffers.input(input) + operands[input].offsetOf(head) + token * stepOf(input);
    };
    const RunningSoftmax softmax{block.columns, attention.width, take(1), take(1),
                                 take(attention.width)};
    float *columns = take(attention.depth), *tile = room;
    softmax.start();
    if (queries.size() < block.columns)
      simd::fill(columns, 0, attention.depth * block.columns);
    moveTile(columns, block.columns, 1, tokenOf(Queries, queries.begin), 1, stepOf(Queries),
             {attention.depth, queries.size()});

    Index corner(row + 2);
    for (size_t axis = 0; axis <= row; ++axis)
      corner[axis] = axis < row ? head[axis] : queries.begin;
    forEachPart({0, attention.keys}, mostKeys, [&](Range keys) {
      const TileScoring &scoring = keys.end == attention.keys ? block.last : block.whole;
      corner[row + 1] = keys.begin;
      if (scoring.isHidden(tile, softmax.largest, buffers, corner))
        return;
      multiply(tokenOf(Keys, keys.begin), std::span(block.keyRows).first(keys.size()),
               attention.depth, 1, columns, block, conv::Finish::ofSums(tile));
      scoring.apply(tile, buffers, corner);
      softmax.weigh(tile, keys.size());
      addValues(tokenOf(Values, keys.begin), tile, keys.size(), block, softmax.sums);
    });
    store(softmax, queries.size(),
          buffers.output() + result.offsetOf(head) + queries.begin * result.strides[row]);
  }

  static void multiply(const float *input, std::span<const Product::Row> rows, int64_t depth,
                       int64_t depthStep, const float *columns, const Block &block,
                       const conv::Finish &finish) {
    conv::multiplyFloats({.input = reinterpret_cast<const std::byte *>(input),
                          .rows = rows,
                          .depth = depth,
                          .depthStep = depthStep * Product::wordBytes,
                          .weights = reinterpret_cast<const std::byte *>(columns),
                          .blockWidth = block.columns,
                          .filters = {0, block.columns},
                          .finish = finish});
  }

  void addValues(const float *values, const float *weights, int64_t keys, const Block &block,
                 float *sums) const {
    if (block.columns > 1)
      return multiply(values, block.valueRows, keys, stepOf(Values), weights, block,
                      conv::Finish::ofSums(sums, sums));
    std::array<const float *, mostKeys> rows;
    for (int64_t key = 0; key < keys; ++key)
      rows[key] = values + key * stepOf(Values);
    simd::blendRows(sums, std::span(rows).first(keys), weights, /*accumulate=*/true,
                    attention.width);
  }

  void store(const RunningSoftmax &softmax, int64_t queries, float *out) const {
    moveTile(out, result.strides[row], 1, softmax.sums, 1, softmax.columns,
             {queries, attention.width});
    for (int64_t query = 0; query < queries; ++query, out += result.strides[row])
      if (const std::optional<float> factor = attention.factorFor(softmax.totals[query]))
        simd::blendRows(out, std::array<const float *, 1>{out}, &*factor, /*accumulate=*/false,
                        attention.width);
      else
        simd::fill(out, 0, attention.width);
  }

  const Attention attention;
  const Layout operands[FirstTerm], result;
  /// The axis of the tokens.
  const size_t row;
  const int64_t queriesAtOnce, blocks, tasks;
  const Block whole, last;
  const conv::TeamScratch scratch;
  int teams;
};

} // namespace

Selection selectAttention(const Call &call) {
  auto hasRows = [](const Layout &tokens) { return tokens.isContiguousAlong(tokens.rank() - 1); };
  if (!std::ranges::all_of(std::span(call.inputs).first(FirstTerm), hasRows) ||
      !hasRows(call.outputs[0]))
    return nullptr;
  return std::make_unique<TiledAttention>(call);
}

} // namespace nncc::cpu
