// Attention a tile of scores at a time.

#include "runtime/backends/cpu/Tiling.h"
#include "runtime/backends/cpu/attention/RunningSoftmax.h"
#include "runtime/backends/cpu/attention/Scoring.h"
#include "runtime/backends/cpu/attention/TileProducts.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace {

using enum Attention::Input;

constexpr int64_t mostQueries = 128;
/// With no more queries, a vector of them would be nearly empty, so each runs alone.
constexpr int64_t fewQueries = 3;

/// What all blocks with one number of queries share.
struct Block {
  Block(const Call &call, const Attention &attention, int64_t queries)
      : products(TileProducts::choose(call, attention, queries)),
        whole(attention, queries, products->mostKeys, products->columns) {
    if (const int64_t left = attention.keys % products->mostKeys; left > 0)
      rest.emplace(attention, queries, left, products->columns);
  }

  int64_t floatsFor(const Attention &attention) const {
    return products->roomFloats + products->columns * (2 + attention.width + products->mostKeys);
  }

  std::unique_ptr<TileProducts> products;
  TileScoring whole;
  /// For the keys that do not fill a tile.
  std::optional<TileScoring> rest;
};

class TiledAttention final : public Implementation {
public:
  explicit TiledAttention(const Call &call)
      : attention(call), operands{call.inputs[Queries], call.inputs[Keys], call.inputs[Values]},
        result(call.outputs[0]), row(attention.batch.size()),
        queriesAtOnce(attention.queries <= fewQueries ? 1
                                                      : std::min(attention.queries, mostQueries)),
        blocks(ceilDiv(attention.queries, queriesAtOnce)), heads(elementCount(attention.batch)),
        whole(call, attention, queriesAtOnce) {
    name = "simd:attention";
    if (const int64_t left = attention.queries % queriesAtOnce; left > 0)
      rest.emplace(call, attention, left);
    scratch = conv::TeamScratch(
        std::max(whole.floatsFor(attention), rest ? rest->floatsFor(attention) : 0));
    const double products = static_cast<double>(heads) * attention.queries * attention.keys *
                            (attention.depth + attention.width);
    teams = std::min<int64_t>(
        conv::teamsFor(products, operands[Keys].elements() + operands[Values].elements()),
        heads * blocks);
    scratchBytes = teams * scratch.bytes;
  }

  void run(const Buffers &buffers) const override {
    runTeams(teams, [&](int team) {
      TargetScope alone(TargetScope::current().withWorkers(1));
      // A team keeps to its own heads, whose keys then stay in its cache. Too few heads are taken
      // in turns, since a causal mask leaves later blocks more to do.
      const int64_t tasks = heads * blocks;
      const bool takesTurns = blocks > 1 && heads % teams != 0;
      const Range own = takesTurns ? Range{team, tasks} : Range{0, tasks}.share(team, teams);
      for (int64_t task = own.begin; task < own.end; task += takesTurns ? teams : 1) {
        const int64_t first = task % blocks * queriesAtOnce;
        attend(buffers, Index::unravel(task / blocks, attention.batch),
               {first, std::min(first + queriesAtOnce, attention.queries)},
               scratch.of(team, buffers.scratch));
      }
    });
  }

private:
  void attend(const Buffers &buffers, Dims head, Range queries, float *room) const {
    const Block &block = queries.size() == queriesAtOnce ? whole : *rest;
    const TileProducts &products = *block.products;
    auto take = [&](int64_t rows) { return std::exchange(room, room + rows * products.columns); };
    auto tokenOf = [&](Attention::Input input, int64_t token) {
      const Layout &tokens = operands[input];
      return buffers.input<std::byte>(input) +
             (tokens.offsetOf(head) + token * tokens.strides[row]) * sizeOf(tokens.type);
    };
    const RunningSoftmax softmax{products.columns, attention.width, take(1), take(1),
                                 take(attention.width)};
    float *tile = take(products.mostKeys);
    softmax.start();
    products.takeQueries(reinterpret_cast<const float *>(tokenOf(Queries, queries.begin)),
                         queries.size(), room);

    Index corner(row + 2);
    for (size_t axis = 0; axis <= row; ++axis)
      corner[axis] = axis < row ? head[axis] : queries.begin;
    forEachPart({0, attention.keys}, products.mostKeys, [&](Range keys) {
      const TileScoring &scoring = keys.size() == products.mostKeys ? block.whole : *block.rest;
      corner[row + 1] = keys.begin;
      const ScoreBounds bounds = scoring.bound(tile, buffers, corner);
      if (scoring.isHidden(bounds, softmax.largest))
        return;
      products.score(tokenOf(Keys, keys.begin), keys.size(), tile, room);
      softmax.weigh(tile, keys.size(), scoring.apply(bounds, tile, buffers, corner));
      products.addValues(tokenOf(Values, keys.begin), keys.size(), tile, softmax.sums, room);
    });
    store(softmax, queries.size(),
          buffers.output() + result.offsetOf(head) + queries.begin * result.strides[row]);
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
  const int64_t queriesAtOnce, blocks, heads;
  const Block whole;
  /// For the queries that do not fill a block.
  std::optional<Block> rest;
  conv::TeamScratch scratch;
  int teams;
};

} // namespace

Selection selectAttention(const Call &call) {
  auto hasRows = [](const Layout &tokens, bool mayBeHalved) {
    const bool isReadable =
        tokens.type == ElementType::F32 || (mayBeHalved && tokens.type == ElementType::F16);
    return isReadable && tokens.isContiguousAlong(tokens.rank() - 1);
  };
  const bool suits = hasRows(call.inputs[Queries], false) && hasRows(call.outputs[0], false) &&
                     hasRows(call.inputs[Keys], true) && hasRows(call.inputs[Values], true);
  return suits ? std::make_unique<TiledAttention>(call) : nullptr;
}

} // namespace nncc::cpu
