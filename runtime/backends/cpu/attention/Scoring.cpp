#include "runtime/backends/cpu/attention/Scoring.h"

#include "runtime/backends/cpu/Vector.h"

#include <bitset>

namespace nncc::cpu {

/// Masks hold minus infinity or nearly the lowest float. No product makes up for that.
static constexpr float hiddenScore = -1e30f, seenScore = hiddenScore / 10;

/// Whether a score that is hidden for a product of 0 is so for any other.
static bool hidesByTermsAlone(const Program &program) {
  using enum Function;
  using Argument = Program::Argument;
  std::bitset<Program::maxValues> followers;
  auto followsProduct = [&](Argument x) {
    return x.kind == Argument::Result ? followers[x.index] : x == Argument{Argument::Input, 0};
  };
  for (size_t i = 0; i < program.instructions.size(); ++i) {
    const auto &[function, arguments] = program.instructions[i];
    followers[i] = std::ranges::any_of(arguments, followsProduct);
    const bool scales =
        (function == Mul && arguments[0].kind == Argument::Literal) ||
        ((function == Mul || function == Div) && arguments[1].kind == Argument::Literal);
    const bool masks =
        function == Add || function == Sub || (function == Select && !followsProduct(arguments[0]));
    if (followers[i] && !scales && !masks && function != Tanh)
      return false;
  }
  return true;
}

TileScoring::TileScoring(const Attention &attention, int64_t queries, int64_t keys, int64_t columns)
    : attention(attention), queries(queries), keys(keys), columns(columns),
      canHide(!attention.terms.empty() && hidesByTermsAlone(attention.program)) {
  if (attention.program.instructions.empty())
    return;
  const Layout tile{ElementType::F32, {keys, queries}, {columns, 1}, 0, {}};
  Call call{"map", {tile}, {tile}, {{"program", attention.program.encode()}}};
  for (const Layout &term : attention.terms)
    call.inputs.push_back(
        {term.type, tile.shape, {term.strides.rbegin(), term.strides.rbegin() + 2}, 0, {}});
  map = selectMap(call);
}

void TileScoring::apply(float *tile, const Buffers &buffers, const Index &corner) const {
  if (!map)
    return;
  std::array<const void *, Program::maxValues> inputs{tile};
  for (size_t i = 0; i < attention.terms.size(); ++i) {
    const Layout &term = attention.terms[i];
    inputs[i + 1] = buffers.input<std::byte>(Attention::FirstTerm + i) +
                    term.offsetOf(corner) * sizeOf(term.type);
  }
  void *output = tile;
  map->run({{inputs.data(), attention.terms.size() + 1}, {&output, 1}});
}

bool TileScoring::isHidden(float *tile, const float *largest, const Buffers &buffers,
                           const Index &corner) const {
  if (!canHide)
    return false;
  // The last query and the first key are the pair that causality hides last.
  Index likeliest = corner;
  likeliest[attention.batch.size()] += queries - 1;
  if (!(attention.score(0, buffers, likeliest) <= hiddenScore) ||
      !(simd::reduce(Function::Min, largest, queries) > seenScore))
    return false;
  simd::fill(tile, 0, keys * columns);
  apply(tile, buffers, corner);
  for (int64_t key = 0; key < keys && queries < columns; ++key)
    simd::fill(tile + key * columns + queries, hiddenScore, columns - queries);
  return simd::reduce(Function::Max, tile, keys * columns) <= hiddenScore;
}

} // namespace nncc::cpu
