#include "runtime/backends/cpu/attention/Scoring.h"

#include "runtime/backends/cpu/Tiling.h"

namespace nncc::cpu {

TileScoring::TileScoring(const Attention &attention, int64_t queries, int64_t keys, int64_t columns)
    : attention(attention), queries(queries), keys(keys) {
  if (attention.program.instructions.empty())
    return;
  const Layout tile{ElementType::F32, {keys, queries}, {columns, 1}, 0, {}};
  Call call{"map", {tile}, {tile}, {{"program", attention.program.encode()}}};
  for (const Layout &term : attention.terms)
    call.inputs.push_back(
        {term.type, tile.shape, {term.strides.rbegin(), term.strides.rbegin() + 2}, 0, {}});
  map = selectMap(call);
}

ScoreBounds TileScoring::bound(float *tile, const Buffers &buffers, const Index &corner) const {
  std::array<ScoreBounds, Program::maxValues> inputs;
  inputs[0] = {1, 0, 0};
  for (size_t i = 0; i < attention.terms.size(); ++i) {
    // Its distinct elements, in the order that they have in memory.
    const Layout &term = attention.terms[i];
    int64_t outer = term.strides.end()[-2], inner = term.strides.back();
    Tile part{outer != 0 ? queries : 1, inner != 0 ? keys : 1};
    if (outer == 1) {
      std::swap(outer, inner);
      std::swap(part.rows, part.columns);
    }
    visitType(term.type, [&]<typename T>(T) {
      moveTile(tile, part.columns, 1,
               buffers.input<T>(Attention::FirstTerm + i) + term.offsetOf(corner), outer, inner,
               part);
    });
    inputs[i + 1] = {0, simd::reduce(Function::Min, tile, part.elements()),
                     simd::reduce(Function::Max, tile, part.elements())};
  }
  return ScoreBounds::of(attention.program, inputs);
}

bool TileScoring::isHidden(ScoreBounds bounds, const float *largest) const {
  // Masks hold minus infinity or nearly the lowest float. No product makes up for that.
  constexpr float hiddenScore = -1e30f, seenScore = hiddenScore / 10;
  return bounds.isKnown() && bounds.high <= hiddenScore &&
         simd::reduce(Function::Min, largest, queries) > seenScore;
}

float TileScoring::apply(ScoreBounds bounds, float *tile, const Buffers &buffers,
                         const Index &corner) const {
  if (bounds.slope > 0 && bounds.low == 0 && bounds.high == 0)
    return bounds.slope;
  std::array<const void *, Program::maxValues> inputs{tile};
  for (size_t i = 0; i < attention.terms.size(); ++i) {
    const Layout &term = attention.terms[i];
    inputs[i + 1] = buffers.input<std::byte>(Attention::FirstTerm + i) +
                    term.offsetOf(corner) * sizeOf(term.type);
  }
  void *output = tile;
  map->run({{inputs.data(), attention.terms.size() + 1}, {&output, 1}});
  return 1;
}

} // namespace nncc::cpu
