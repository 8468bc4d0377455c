#include "runtime/backends/cpu/Tiling.h"

#include <numeric>

namespace nncc::cpu {

/// Where an operand runs across the rows, makes its contiguous axis the one that counts rows.
/// Returns whether there was such an operand.
static bool turnToContiguousAxis(std::span<Layout> layouts) {
  size_t column = layouts[0].rank() - 1, row = column - 1;
  for (const Layout &layout : layouts) {
    size_t contiguous = std::ranges::find(layout.strides, 1) - layout.strides.begin();
    if (std::abs(layout.strides[column]) > 1 && contiguous < column) {
      for (Layout &each : layouts) {
        std::swap(each.shape[contiguous], each.shape[row]);
        std::swap(each.strides[contiguous], each.strides[row]);
      }
      return true;
    }
  }
  return false;
}

Tiling::Tiling(const Layout &leader, std::vector<Layout> layouts, int64_t budget) {
  layouts.insert(layouts.begin(), leader);
  coalesce(layouts, 2);
  layouts.erase(layouts.begin());
  size_t column = layouts[0].rank() - 1, row = column - 1;
  bool transposes = turnToContiguousAxis(layouts);
  whole = {layouts[0].shape[row], layouts[0].shape[column]};
  // Square tiles use whole cache lines on both sides of a transposition.
  int64_t widest = transposes ? std::max<int64_t>(32, budget / whole.rows) : budget;
  full.columns = std::min(whole.columns, widest);
  full.rows = std::clamp<int64_t>(budget / full.columns, 1, whole.rows);
  // Whole blocks are the fastest to evaluate.
  int64_t rowsPerBlocks = simd::blockElements / std::gcd(simd::blockElements, full.columns);
  if (full.rows > rowsPerBlocks && full.rows < whole.rows)
    full.rows -= full.rows % rowsPerBlocks;
  for (Layout &layout : layouts) {
    TiledOperand operand{layout, layout.strides[row], layout.strides[column]};
    operand.grid.shape[row] = ceilDiv(whole.rows, full.rows);
    operand.grid.shape[column] = ceilDiv(whole.columns, full.columns);
    operand.grid.strides[row] *= full.rows;
    operand.grid.strides[column] *= full.columns;
    operands.push_back(std::move(operand));
  }
}

} // namespace nncc::cpu
