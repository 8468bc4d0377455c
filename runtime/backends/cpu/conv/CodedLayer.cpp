// A dense layer whose weight stays narrow in memory. A few rows are bound by fetching it, so they
// decode it in registers. Many rows share panels of floats, which the usual product reads.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Decoding.h"
#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace conv {
namespace {

constexpr int64_t fewRows = 3, rowsAtOnce = 96, panelColumns = 256;

class CodedLayer final : public Implementation {
public:
  CodedLayer(const Coding &coding, int64_t rows) : coding(coding), rows(rows) {
    name = "simd:coded_product";
    const int64_t weights = coding.rows * coding.columns;
    const int teams = teamsFor(static_cast<double>(weights) * rows, weights);
    split = WorkSplit(teams, coding.groups(), coding.columns * Coding::groupRows * sizeof(float),
                      rows, coding.columns * sizeof(float));
    if (rows > fewRows && needsDecoding())
      panel = TeamScratch(std::min(coding.columns + 1, panelColumns) * Coding::groupRows);
    scratchBytes = teams * panel.bytes;
    for (int64_t row = 0; row < rowsAtOnce; ++row)
      places[row] = {row * coding.columns * Product::wordBytes, row * coding.rows};
  }

  void run(const Buffers &buffers) const override {
    runTeams(split.teams(), [&](int team) {
      const Range own = split.pixelsOf(team, rows), groups = split.blocksOf(team, coding.groups());
      for (int64_t number = groups.begin; number < groups.end; ++number) {
        const int64_t first = number * Coding::groupRows;
        const Group group{buffers.input<std::byte>(1) + number * coding.groupBytes(),
                          std::min(coding.rows - first, Coding::groupRows), buffers.input(),
                          buffers.output() + first};
        if (rows > fewRows)
          multiplyPanels(group, own, panel.of(team, buffers.scratch));
        else
          for (int64_t row = own.begin; row < own.end; ++row)
            multiplyRow(coding, group.coded, group.input + row * coding.columns,
                        group.output + row * coding.rows, group.filters);
      }
    });
  }

private:
  struct Group {
    const std::byte *coded;
    int64_t filters;
    const float *input;
    float *output;
  };

  void multiplyPanels(const Group &group, Range own, float *decoded) const {
    forEachPart({0, coding.columns}, panelColumns, [&](Range columns) {
      auto codesAt = [&](int64_t column) {
        return group.coded + column / coding.blockColumns * coding.headerBytes() +
               Coding::codeBytes(coding.kind, column);
      };
      const std::byte *weights = codesAt(columns.begin), *next = codesAt(columns.end);
      std::span upcoming(next, next - weights);
      if (needsDecoding()) {
        decodePanel(coding, group.coded, columns, decoded);
        weights = reinterpret_cast<const std::byte *>(decoded);
      }
      forEachPart(own, rowsAtOnce, [&](Range some) {
        float *sums = group.output + some.begin * coding.rows;
        const float *terms = group.input + some.begin * coding.columns + columns.begin;
        multiplyFloats({.input = reinterpret_cast<const std::byte *>(terms),
                        .rows = std::span(places).first(some.size()),
                        .depth = columns.size(),
                        .weights = weights,
                        .blockWidth = Coding::groupRows,
                        .filters = {0, group.filters},
                        .upcoming = std::exchange(upcoming, {}),
                        .finish = Finish::ofSums(sums, columns.begin > 0 ? sums : nullptr)});
      });
    });
  }

  /// Floats lie as the product reads them.
  bool needsDecoding() const { return coding.kind != Coding::F32; }

  Coding coding;
  int64_t rows;
  WorkSplit split;
  TeamScratch panel;
  std::array<Product::Row, rowsAtOnce> places;
};

} // namespace
} // namespace conv

Selection selectCodedDense(const Call &call) {
  if (!call.inputs[0].isRowMajor() || !call.outputs[0].isRowMajor())
    return nullptr;
  const Coding coding = Coding::of(call, call.inputs[1]);
  return std::make_unique<conv::CodedLayer>(coding, call.inputs[0].elements() / coding.columns);
}

} // namespace nncc::cpu
