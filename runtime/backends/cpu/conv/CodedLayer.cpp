// A dense layer whose weight stays narrow in memory. A few rows are bound by fetching it, so they
// decode it in registers. Many rows share panels of floats, which the usual product reads.

#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/conv/Decoding.h"
#include "runtime/backends/cpu/conv/Pack.h"
#include "runtime/backends/cpu/conv/Product.h"
#include "runtime/backends/cpu/conv/Teams.h"
#include "runtime/kernels/Kernel.h"

namespace nncc::cpu {
namespace conv {
namespace {

constexpr int64_t fewRows = 3, rowsAtOnce = 96, panelDepth = 256, width = Coding::groupRows,
                  rowsRoundedAtOnce = 4 * rowsAtOnce;

class CodedLayer final : public Implementation {
public:
  explicit CodedLayer(const Call &call)
      : coding(Coding::of(call, call.inputs[1])), isTransposed(call.has("transposed")),
        depth(call.inputs[0].shape.back()), filters(call.outputs[0].shape.back()),
        rows(call.inputs[0].elements() / depth), usesPanels(rows > fewRows || isTransposed),
        rounds(TargetScope::current().precision == Precision::Bf16 && usesPanels &&
               depth % 2 == 0) {
    name = "simd:coded_product";
    const int teams = teamsFor(static_cast<double>(depth * filters) * rows, depth * filters);
    split = WorkSplit(teams, ceilDiv(filters, width), depth * width * sizeof(float), rows,
                      depth * sizeof(float));
    // A square more, in which to turn the weights.
    if (usesPanels && needsDecoding())
      panel = TeamScratch((isTransposed ? panelDepth + width : std::min(depth + 1, panelDepth)) *
                          width);
    if (rounds)
      staged = TeamScratch(std::min(rows, rowsRoundedAtOnce) * depth / 2);
    scratchBytes = teams * (panel.bytes + staged.bytes);
    for (int64_t row = 0; row < rowsAtOnce; ++row)
      places[row] = {row * depth * factorBytes(), row * filters};
  }

  void run(const Buffers &buffers) const override {
    runTeams(split.teams(), [&](int team) {
      auto *room = static_cast<std::byte *>(buffers.scratch) + team * (panel.bytes + staged.bytes);
      forEachPart(split.pixelsOf(team, rows), rounds ? rowsRoundedAtOnce : rows, [&](Range some) {
        runRows(buffers, some, split.blocksOf(team, ceilDiv(filters, width)), room);
      });
    });
  }

private:
  /// Some rows of the input, and their results.
  struct Stretch {
    const std::byte *coded, *input;
    float *output;
    int64_t rows;
    std::byte *decoded;
  };

  int64_t factorBytes() const { return rounds ? sizeof(Bfloat) : sizeof(float); }
  Range filtersOf(int64_t block) const {
    return {block * width, std::min((block + 1) * width, filters)};
  }

  void runRows(const Buffers &buffers, Range some, Range blocks, std::byte *room) const {
    const float *floats = buffers.input() + some.begin * depth;
    if (rounds)
      narrowRow(room + panel.bytes, floats, some.size() * depth);
    const Stretch stretch{buffers.input<std::byte>(1),
                          rounds ? room + panel.bytes : reinterpret_cast<const std::byte *>(floats),
                          buffers.output() + some.begin * filters, some.size(), room};
    // Either way the weight is read in the order in which it lies.
    if (isTransposed)
      return forEachPart({0, depth}, panelDepth, [&](Range terms) {
        for (int64_t block = blocks.begin; block < blocks.end; ++block)
          multiplyPanel(stretch, block, terms);
      });
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      if (usesPanels)
        forEachPart({0, depth}, panelDepth,
                    [&](Range terms) { multiplyPanel(stretch, block, terms); });
      else
        for (int64_t row = 0; row < some.size(); ++row)
          multiplyRow(coding, stretch.coded + block * coding.groupBytes(), floats + row * depth,
                      stretch.output + row * filters + block * width, filtersOf(block).size());
    }
  }

  const std::byte *codesAt(const Stretch &stretch, int64_t group, int64_t column) const {
    return stretch.coded + group * coding.groupBytes() +
           column / coding.blockColumns * coding.headerBytes() +
           Coding::codeBytes(coding.kind, column);
  }

  /// Writes some rows of some columns, one row after another.
  void decodeTransposed(const Stretch &stretch, Range columns, Range terms) const {
    auto *turned = reinterpret_cast<float *>(stretch.decoded),
         *square = turned + panelDepth * width;
    constexpr int64_t onlyTap[] = {0};
    forEachPart(terms, width, [&](Range some) {
      decodePanel(coding, codesAt(stretch, some.begin / width, 0), columns, square);
      packFilters({square, columns.size(), width, some.size(), 1, onlyTap},
                  turned + (some.begin - terms.begin) * width, width);
    });
  }

  void multiplyPanel(const Stretch &stretch, int64_t block, Range terms) const {
    std::span<const std::byte> upcoming;
    auto *floats = reinterpret_cast<float *>(stretch.decoded);
    if (isTransposed) {
      decodeTransposed(stretch, filtersOf(block), terms);
    } else {
      const std::byte *next = codesAt(stretch, block, terms.end);
      upcoming = std::span(next, next - codesAt(stretch, block, terms.begin));
      if (needsDecoding())
        decodePanel(coding, codesAt(stretch, block, 0), terms, floats);
    }
    if (rounds)
      pairRows(stretch.decoded, floats, width, terms.size(), width);
    forEachPart({0, stretch.rows}, rowsAtOnce, [&](Range some) {
      float *sums = stretch.output + some.begin * filters + block * width;
      (rounds ? multiplyBfloats : multiplyFloats)(
          {.input = stretch.input + (some.begin * depth + terms.begin) * factorBytes(),
           .rows = std::span(places).first(some.size()),
           .depth = terms.size() * factorBytes() / Product::wordBytes,
           .weights = needsDecoding() ? stretch.decoded : codesAt(stretch, block, terms.begin),
           .blockWidth = width,
           .filters = {0, filtersOf(block).size()},
           .upcoming = std::exchange(upcoming, {}),
           .finish = Finish::ofSums(sums, terms.begin > 0 ? sums : nullptr)});
    });
  }

  /// Floats lie as the product reads them.
  bool needsDecoding() const { return coding.kind != Coding::F32 || rounds || isTransposed; }

  Coding coding;
  bool isTransposed;
  int64_t depth, filters, rows;
  bool usesPanels;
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
  return std::make_unique<conv::CodedLayer>(call);
}

} // namespace nncc::cpu
