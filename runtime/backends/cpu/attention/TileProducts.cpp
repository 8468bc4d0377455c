#include "runtime/backends/cpu/attention/TileProducts.h"

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Tiling.h"
#include "runtime/backends/cpu/attention/TokenRows.h"
#include "runtime/backends/cpu/conv/Product.h"

namespace nncc::cpu {
namespace {

using conv::Product;
using enum Attention::Input;

TokenRows rowsOf(const Call &call, Attention::Input input) {
  const Layout &tokens = call.inputs[input];
  return {tokens.type, tokens.strides.end()[-2], tokens.shape.back()};
}

/// A vector of queries would be nearly empty, so the lanes hold features.
class OneQuery final : public TileProducts {
public:
  OneQuery(const Call &call, const Attention &attention)
      : keyRows(rowsOf(call, Keys)), valueRows(rowsOf(call, Values)) {
    mostKeys = std::min<int64_t>(attention.keys, 1024);
    roomFloats = attention.depth;
  }

  void takeQueries(const float *first, int64_t, float *room) const override {
    std::copy_n(first, keyRows.width, room);
  }
  void score(const std::byte *keys, int64_t count, float *tile, float *room) const override {
    keyRows.dot(keys, count, room, tile);
  }
  void addValues(const std::byte *values, int64_t count, float *weights, float *sums,
                 float *) const override {
    valueRows.addWeighted(values, count, weights, sums);
  }

private:
  TokenRows keyRows, valueRows;
};

/// The lanes hold queries, so keys and values are the rows of both products. As float32 they are
/// read where they lie, and otherwise a tile of them is converted.
class ManyQueries final : public TileProducts {
public:
  ManyQueries(const Call &call, const Attention &attention, int64_t queries)
      : queryStep(rowsOf(call, Queries).step), keyRows(rowsOf(call, Keys)),
        valueRows(rowsOf(call, Values)),
        rounds(TargetScope::current().precision == Precision::Bf16 && attention.depth % 2 == 0),
        turnsValues(rounds && targetIsa() == Isa::Amx) {
    constexpr int64_t columnsEachVector = 16;
    columns = ceilDiv(queries, columnsEachVector) * columnsEachVector;
    mostKeys = std::min<int64_t>(attention.keys, 128);
    const bool converts = rounds || call.hasNarrowFloats();
    roomFloats = attention.depth * columns +
                 (converts ? 2 * mostPairs() * std::max(attention.depth, attention.width) : 0);

    const int64_t keyWords = rounds ? attention.depth / 2 : stepInFloats(keyRows);
    for (int64_t key = 0; key < mostKeys; ++key)
      keyPlaces.push_back({key * keyWords * Product::wordBytes, key * columns});
    const int64_t featureWords = turnsValues ? mostPairs() : 1;
    for (int64_t feature = 0; feature < attention.width; ++feature)
      featurePlaces.push_back({feature * featureWords * Product::wordBytes, feature * columns});
  }

  void takeQueries(const float *first, int64_t count, float *room) const override {
    if (count < columns)
      simd::fill(room, 0, keyRows.width * columns);
    moveTile(room, columns, 1, first, 1, queryStep, {keyRows.width, count});
    if (rounds)
      conv::pairRows(asBytes(room), room, columns, keyRows.width, columns);
  }

  void score(const std::byte *keys, int64_t count, float *tile, float *room) const override {
    const int64_t depth = keyRows.width;
    float *stage = room + depth * columns;
    const float *floats = asFloats(keyRows, keys, count, stage);
    for (int64_t key = 0; rounds && key < count; ++key)
      conv::narrowRow(asBytes(stage + key * depth / 2), floats + key * stepInFloats(keyRows),
                      depth);
    multiply(rounds ? stage : floats, std::span(keyPlaces).first(count), depth, 1, room,
             conv::Finish::ofSums(tile));
  }

  void addValues(const std::byte *values, int64_t count, float *weights, float *sums,
                 float *room) const override {
    float *stage = room + keyRows.width * columns;
    const float *floats = asFloats(valueRows, values, count, stage);
    const conv::Finish finish = conv::Finish::ofSums(sums, sums);
    if (!rounds)
      return multiply(floats, featurePlaces, count, stepInFloats(valueRows), weights, finish);
    const int64_t width = valueRows.width;
    conv::pairRows(asBytes(stage), floats, stepInFloats(valueRows), count, width);
    conv::pairRows(asBytes(weights), weights, columns, count, columns);
    if (!turnsValues)
      return multiply(stage, featurePlaces, count, width, weights, finish);
    float *turned = stage + mostPairs() * width;
    moveTile(turned, mostPairs(), 1, stage, 1, width, {width, ceilDiv(count, 2)});
    multiply(turned, featurePlaces, count, 1, weights, finish);
  }

private:
  int64_t mostPairs() const { return ceilDiv(mostKeys, 2); }

  static std::byte *asBytes(float *floats) { return reinterpret_cast<std::byte *>(floats); }

  static int64_t stepInFloats(const TokenRows &rows) {
    return rows.type == ElementType::F32 ? rows.step : rows.width;
  }

  static const float *asFloats(const TokenRows &rows, const std::byte *first, int64_t count,
                               float *stage) {
    if (rows.type == ElementType::F32)
      return reinterpret_cast<const float *>(first);
    moveTile(stage, rows.width, 1, reinterpret_cast<const Half *>(first), rows.step, 1,
             {count, rows.width});
    return stage;
  }

  void multiply(const float *input, std::span<const Product::Row> rows, int64_t terms,
                int64_t wordStep, const float *factors, const conv::Finish &finish) const {
    (rounds ? conv::multiplyBfloats
            : conv::multiplyFloats)({.input = reinterpret_cast<const std::byte *>(input),
                                     .rows = rows,
                                     .depth = rounds ? ceilDiv(terms, 2) : terms,
                                     .depthStep = wordStep * Product::wordBytes,
                                     .weights = reinterpret_cast<const std::byte *>(factors),
                                     .blockWidth = columns,
                                     .filters = {0, columns},
                                     .finish = finish});
  }

  int64_t queryStep;
  TokenRows keyRows, valueRows;
  /// Whether the factors are bfloat16.
  bool rounds;
  /// AMX needs the terms of each sum to lie together.
  bool turnsValues;
  std::vector<Product::Row> keyPlaces, featurePlaces;
};

} // namespace

std::unique_ptr<TileProducts> TileProducts::choose(const Call &call, const Attention &attention,
                                                   int64_t queries) {
  if (queries == 1)
    return std::make_unique<OneQuery>(call, attention);
  return std::make_unique<ManyQueries>(call, attention, queries);
}

} // namespace nncc::cpu
