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

constexpr int64_t fewRows = 3, rowsAtOnce = 96, panelColumns = 256,
                  rowsRoundedAtOnce = 4 * rowsAtOnce;

class CodedLayer final : public Implementation {
public:
  CodedLayer(const Coding &coding, int64_t rows)
      : coding(coding), rows(rows), rounds(TargetScope::current().precision == Precision::Bf16 &&
                                           rows > fewRows && coding.columns % 2 == 0) {
    name = "simd:coded_product";
    const int64_t weights = coding.rows * coding.columns;
    const int teams = teamsFor(static_cast<double>(weights) * rows, weights);
    split = WorkSplit(teams, coding.groups(), coding.columns * Coding::groupRows * sizeof(float),
                      rows, coding.columns * sizeof(float));
    if (rows > fewRows && needsDecoding())
      panel = TeamScratch(std::min(coding.columns + 1, panelColumns) * Coding::groupRows);
    if (rounds)
      staged = TeamScratch(std::min(rows, rowsRoundedAtOnce) * coding.columns / 2);
    scratchBytes = teams * (panel.bytes + staged.bytes);
    for (int64_t row = 0; row < rowsAtOnce; ++row)
      places[row] = {row * coding.columns * factorBytes(), row * coding.rows};
  }

  void run(const Buffers &buffers) const override {
    runTeams(split.teams(), [&](int team) {
      auto *room = static_cast<std::byte *>(buffers.scratch) + team * (panel.bytes + staged.bytes);
      forEachPart(split.pixelsOf(team, rows), rounds ? rowsRoundedAtOnce : rows, [&](Range some) {
        runRows(buffers, some, split.blocksOf(team, coding.groups()), room);
      });
    });
  }

private:
  /// Some rows of the input, and what they give with one group of the weight's.
  struct Group {
    const std::byte *coded;
    int64_t filters, rows;
    const std::byte *input;
    float *output;
  };

  int64_t factorBytes() const { return rounds ? sizeof(Bfloat) : sizeof(float); }

  void runRows(const Buffers &buffers, Range some, Range groups, std::byte *room) const {
    const float *floats = buffers.input() + some.begin * coding.columns;
    if (rounds)
      narrowRow(room + panel.bytes, floats, some.size() * coding.columns);
    for (int64_t number = groups.begin; number < groups.end; ++number) {
      const int64_t first = number * Coding::groupRows;
      const Group group{buffers.input<std::byte>(1) + number * coding.groupBytes(),
                        std::min(coding.rows - first, Coding::groupRows), some.size(),
                        rounds ? room + panel.bytes : reinterpret_cast<const std::byte *>(floats),
                        buffers.output() + some.begin * coding.rows + first};
      if (rows > fewRows)
        multiplyPanels(group, room);
      else
        for (int64_t row = 0; row < group.rows; ++row)
          multiplyRow(coding, group.coded, floats + row * coding.columns,
                      group.output + row * coding.rows, group.filters);
    }
  }

  void multiplyPanels(const Group &group, std::byte *decoded) const {
    forEachPart({0, coding.columns}, panelColumns, [&](Range columns) {
      auto codesAt = [&](int64_t column) {
        return group.coded + column / coding.blockColumns * coding.headerBytes() +
               Coding::codeBytes(coding.kind, column);
      };
      const std::byte *weights = codesAt(columns.begin), *next = codesAt(columns.end);
      std::span upcoming(next, next - weights);
      if (needsDecoding()) {
        decodePanel(coding, group.coded, columns, reinterpret_cast<float *>(decoded));
        weights = decoded;
      }
      if (rounds)
        pairRows(decoded, reinterpret_cast<float *>(decoded), Coding::groupRows, columns.size(),
                 Coding::groupRows);
      forEachPart({0, group.rows}, rowsAtOnce, [&](Range some) {
        float *sums = group.output + some.begin * coding.rows;
        (rounds ? multiplyBfloats : multiplyFloats)(
            {.input = group.input + (some.begin * coding.columns + columns.begin) * factorBytes(),
             .rows = std::span(places).first(some.size()),
             .depth = columns.size() * factorBytes() / Product::wordBytes,
             .weights = weights,
             .blockWidth = Coding::groupRows,
             .filters = {0, group.filters},
             .upcoming = std::exchange(upcoming, {}),
             .finish = Finish::ofSums(sums, columns.begin > 0 ? sums : nullptr)});
      });
    });
  }

  /// Floats lie as the product reads them.
  bool needsDecoding() const { return coding.kind != Coding::F32 || rounds; }

  Coding coding;
  int64_t rows;
  /// Whether panels and inputs are rounded to bfloat16.
  bool rounds;
  WorkSplit split;
  TeamScratch panel, staged;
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
