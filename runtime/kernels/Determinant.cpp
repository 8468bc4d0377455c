#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

#include <cmath>

namespace nncc {
namespace {

/// Gauss-Jordan elimination, on a matrix that has the identity to its right.
class Elimination {
public:
  Elimination(int64_t size, void *scratch) : size(size), cells(static_cast<double *>(scratch)) {}

  double &at(int64_t row, int64_t column) { return cells[row * 2 * size + column]; }

  void run() {
    for (int64_t column = 0; column < size; ++column) {
      choosePivot(column);
      clear(column);
    }
  }

  double determinant() const { return isSingular ? 0 : product; }
  double cofactor(int64_t row, int64_t column) { return product * at(column, size + row); }

private:
  void choosePivot(int64_t column) {
    int64_t best = column;
    for (int64_t row = column + 1; row < size; ++row)
      if (std::abs(at(row, column)) > std::abs(at(best, column)))
        best = row;
    if (best != column) {
      std::swap_ranges(&at(best, 0), &at(best + 1, 0), &at(column, 0));
      product = -product;
    }
    // Cofactors are continuous, so a singular matrix has those of one that is next to it.
    if (at(column, column) == 0) {
      at(column, column) = 0x1p-200;
      isSingular = true;
    }
  }

  void clear(int64_t column) {
    const double pivot = at(column, column);
    product *= pivot;
    for (int64_t i = 0; i < 2 * size; ++i)
      at(column, i) /= pivot;
    for (int64_t row = 0; row < size; ++row) {
      const double factor = row == column ? 0 : at(row, column);
      for (int64_t i = column; i < 2 * size; ++i)
        at(row, i) -= factor * at(column, i);
    }
  }

  int64_t size;
  double *cells;
  double product = 1;
  bool isSingular = false;
};

Contract checkDeterminant(const Call &call) {
  const Layout &input = call.inputs[0];
  requireType(input, ElementType::F32, "tensor");
  require(input.rank() >= 2 && input.shape.back() == input.shape[input.rank() - 2],
          "expected square matrices, got {}", formatShape(input.shape));
  const int64_t size = input.shape.back();
  Shape single = input.shape;
  single[input.rank() - 2] = single.back() = 1;
  return {.results = {{input.type, single}, {input.type, input.shape}},
          .scratchBytes = checkedMul(checkedMul(size, size), 2 * sizeof(double))};
}

void runDeterminant(const Call &call, const Buffers &buffers) {
  const Layout &input = call.inputs[0];
  const size_t rows = input.rank() - 2, columns = rows + 1;
  const int64_t size = input.shape[rows];
  forEachIndex(call.outputs[0].shape, [&](Index position) {
    float &determinant = buffers.output(0)[call.outputs[0].offsetOf(position)];
    auto forEachCell = [&](auto visitor) {
      for (position[rows] = 0; position[rows] < size; ++position[rows])
        for (position[columns] = 0; position[columns] < size; ++position[columns])
          visitor(position[rows], position[columns]);
    };
    Elimination matrix(size, buffers.scratch);
    forEachCell([&](int64_t row, int64_t column) {
      matrix.at(row, column) = buffers.input()[input.offsetOf(position)];
      matrix.at(row, size + column) = row == column;
    });
    matrix.run();
    determinant = matrix.determinant();
    forEachCell([&](int64_t row, int64_t column) {
      buffers.output(1)[call.outputs[1].offsetOf(position)] = matrix.cofactor(row, column);
    });
  });
}

} // namespace

constexpr Kernel kernels::determinant = {
    .name = "determinant",
    .minInputs = 1,
    .maxInputs = 1,
    .attributes = {},
    .check = checkDeterminant,
    .reference = runDeterminant,
    .since = 2,
};

} // namespace nncc
