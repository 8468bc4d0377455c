// Sums of the values of an elementwise program. Tiles that feed the same results are added element
// by element, and only now and then is that tile of totals folded into the results.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Interpreter.h"

namespace nncc::cpu {
namespace {

void addTo(float *totals, const float *terms, int64_t count) {
  simd::apply(Function::Add, totals, totals, terms, nullptr, count);
}

/// Sums a tile in place along the axes that `result` does not have. Returns what remains, whose
/// rows are as far apart as before.
Tile fold(float *totals, Tile tile, const TiledOperand &result) {
  while (result.rowStride == 0 && tile.rows > 1) {
    int64_t half = tile.rows / 2;
    tile.rows -= half;
    addTo(totals, totals + tile.elements(), half * tile.columns);
  }
  if (result.columnStride != 0)
    return tile;
  for (float *row = totals; row < totals + tile.elements(); row += tile.columns)
    *row = simd::reduce(Function::Add, row, tile.columns);
  return {tile.rows, 1};
}

/// One worker's sums.
class Accumulator {
public:
  Accumulator(const Pass &pass, const Buffers &buffers, Dims sums, std::span<float *const> results)
      : interpreter(pass, buffers), tiling(pass.tiling), sums(sums), results(results) {
    for (int64_t instruction : sums)
      totals[instruction] = interpreter.keepTotals(instruction);
  }

  /// Until the next `flush`, every tile must feed the same results.
  void add(const Index &at) {
    Tile tile = tiling.tileAt(at);
    if (held.rows > 0 && tile.columns != held.columns && std::max(tile.rows, held.rows) > 1)
      flush(at);
    held = {std::max(held.rows, tile.rows), std::max(held.columns, tile.columns)};
    interpreter.run(at, tile);
  }

  void flush(const Index &at) {
    for (int64_t instruction = 0; instruction < std::ssize(totals); ++instruction) {
      if (!totals[instruction])
        continue;
      Tile folded = fold(totals[instruction], held, tiling.operands[0]);
      for (size_t k = 0; k < sums.size(); ++k)
        if (sums[k] == instruction)
          addToResult(k, at, totals[instruction], folded);
      simd::fill(totals[instruction], 0, held.elements());
    }
    held = {};
  }

private:
  void addToResult(size_t k, const Index &at, const float *terms, Tile tile) {
    const TiledOperand &result = tiling.operands[k];
    float *out = results[k] + result.placeOf(at);
    for (int64_t row = 0; row < tile.rows; ++row, out += result.rowStride, terms += held.columns) {
      if (result.columnStride == 1)
        addTo(out, terms, tile.columns);
      else
        for (int64_t column = 0; column < tile.columns; ++column)
          out[column * result.columnStride] += terms[column];
    }
  }

  Interpreter interpreter;
  const Tiling &tiling;
  Dims sums;
  std::span<float *const> results;
  std::array<float *, Program::maxValues> totals{};
  /// The part of the totals that is in use.
  Tile held;
};

/// A pass whose grid of tiles is split into the axes that the results have and those they do not.
class SummingPass {
public:
  explicit SummingPass(Pass planned) : pass(std::move(planned)) {
    const Layout &grid = pass.tiling.operands[0].grid;
    kept = summed = grid.shape;
    for (size_t axis = 0; axis < grid.rank(); ++axis)
      (grid.strides[axis] == 0 ? kept : summed)[axis] = 1;
    int64_t groups = elementCount(kept), terms = elementCount(summed);
    int threads = usefulWorkers(groups * terms * pass.tiling.full.elements());
    sharesTerms = terms > 1 && groups < 8 * threads;
    teams = std::min<int64_t>(threads, sharesTerms ? terms : groups);
  }

  void run(int team, const Buffers &buffers, Dims sums, std::span<float *const> results) const {
    int64_t groups = elementCount(kept), terms = elementCount(summed);
    auto [firstGroup, endGroup] =
        sharesTerms ? shareOf(groups, 0, 1) : shareOf(groups, team, teams);
    auto [firstTerm, endTerm] = sharesTerms ? shareOf(terms, team, teams) : shareOf(terms, 0, 1);
    // Two levels of about equal length keep a long sum's rounding error small.
    int64_t period = std::max<int64_t>(64, std::sqrt(terms));
    Accumulator accumulator(pass, buffers, sums, results);
    Index group = Index::unravel(firstGroup, kept);
    for (int64_t g = firstGroup; g < endGroup; ++g, group.advance(kept)) {
      Index term = Index::unravel(firstTerm, summed), at = group;
      for (int64_t t = firstTerm; t < endTerm;) {
        for (int64_t end = std::min(t + period, endTerm); t < end; ++t, term.advance(summed)) {
          for (size_t axis = 0; axis < kept.size(); ++axis)
            at[axis] = group[axis] + term[axis];
          accumulator.add(at);
        }
        accumulator.flush(group);
      }
    }
  }

  int teams;
  /// Whether the teams work on the same results, so that all but the first need a copy of them.
  bool sharesTerms;

private:
  Pass pass;
  Shape kept, summed;
};

} // namespace

Selection selectMapSum(const Call &call) {
  std::vector<SummingPass> passes;
  int64_t copies = 0;
  for (Pass &planned : planPasses(call))
    if (const SummingPass &pass = passes.emplace_back(std::move(planned)); pass.sharesTerms)
      copies = std::max<int64_t>(copies, pass.teams - 1);
  int64_t size = call.outputs[0].elements(), copySize = size * call.outputs.size();

  auto body = [=, sums = call.integers("sums")](const Buffers &buffers) {
    auto resultOf = [&](int team, size_t k) {
      return team == 0 ? buffers.output(k)
                       : static_cast<float *>(buffers.scratch) + (team - 1) * copySize + k * size;
    };
    for (int team = 0; team <= copies; ++team)
      for (size_t k = 0; k < sums.size(); ++k)
        simd::fill(resultOf(team, k), 0, size);
    for (const SummingPass &pass : passes)
      runTeams(pass.teams, [&](int team) {
        std::array<float *, Program::maxValues> results{};
        for (size_t k = 0; k < sums.size(); ++k)
          results[k] = resultOf(pass.sharesTerms ? team : 0, k);
        pass.run(team, buffers, sums, results);
      });
    for (int team = 1; team <= copies; ++team)
      for (size_t k = 0; k < sums.size(); ++k)
        addTo(buffers.output(k), resultOf(team, k), size);
  };
  return implement("simd:map_sum", body, checkedMul(copies, copySize * sizeof(float)));
}

} // namespace nncc::cpu
