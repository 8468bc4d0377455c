#include "runtime/backends/cuda/specialize/KernelWriter.h"
#include "runtime/backends/cuda/specialize/Specialize.h"

#include <bit>
#include <utility>

namespace nncc::cuda {

static std::string returning(size_t count, const std::function<std::string(size_t)> &item) {
  return text("return {{{}}};", listOf(count, item));
}

Statistic totalsOf(Function combiner, size_t count, std::string start, int64_t divisor) {
  struct Combiner {
    Function function;
    const char *name, *identity;
  };
  static constexpr Combiner combiners[] = {{Function::Add, "Add", "0"},
                                           {Function::Mul, "Mul", "1"},
                                           {Function::Min, "Min", "INFINITY"},
                                           {Function::Max, "Max", "-INFINITY"}};
  const Combiner &chosen = *std::ranges::find(combiners, combiner, &Combiner::function);
  return {count, returning(count, [&](size_t) { return chosen.identity; }), std::move(start),
          text("return mergeTotals<{}>(x0, x1);", chosen.name),
          returning(count, [&](size_t i) { return text("x0[{}] / {}", i, literalFor(divisor)); })};
}

Statistic moments() {
  return {4, "return {0, 0, 0, 0};", "return {1, x0 - x1, 0, x1};", "return mergeMoments(x0, x1);",
          "return {x0[1] + x0[3], x0[2] / x0[0]};"};
}

Statistic exponentials() {
  // An infinite element makes its whole group NaN, as in the reference kernel.
  return {2, "return {-INFINITY, 0};", "return {x0, x0 < INFINITY ? 1 : NAN};",
          "return mergeExponentials(x0, x1);", "return x0;"};
}

namespace {

constexpr int64_t blockThreads = 256, warp = 32;

/// How the threads share a reduction whose operands have their `kept` axes first.
struct Teams {
  Teams(const Layout &leader, size_t kept) {
    const size_t last = leader.rank() - 1;
    lanesAreResults = leader.shape[last] == 1 || leader.strides[last] != 1;
    const size_t axis = lanesAreResults ? kept - 1 : last;
    // The lanes of a short run, such as a byte's bits, spare it a shuffle.
    constexpr int64_t shortRun = 8;
    const int64_t most = !lanesAreResults && leader.shape[last] == shortRun
                             ? shortRun
                             : std::min<int64_t>(widestAccess / sizeOf(leader.type), shortRun);
    lanes = {axis, leader.strides[axis] == 1 ? lanesDividing(leader.shape[axis], most) : 1};
    results = elementCount(Dims(leader.shape).first(kept)) / (lanesAreResults ? lanes.count : 1);
    terms = elementCount(Dims(leader.shape).subspan(kept)) / (lanesAreResults ? 1 : lanes.count);
    if (lanesAreResults)
      shareColumns();
    else
      shareRuns();
  }

  /// Into how many parts, each with a team, the terms must be cut to fill a large GPU.
  int64_t partsToFillGpu() const {
    constexpr int64_t enoughBlocks = 256, plentyOfBlocks = 1024;
    const int64_t blocks = ceilDiv(results * size, blockThreads);
    if (blocks >= enoughBlocks)
      return 1;
    return std::max<int64_t>(std::min(plentyOfBlocks / blocks, terms / (size * leastEach * 2)), 1);
  }

  Run lanes;
  bool lanesAreResults;
  /// In tiles.
  int64_t results, terms;
  /// A team's threads, and how far apart they are.
  int64_t size = 1, stride = 1;

private:
  static constexpr int64_t leastEach = 8;

  static int64_t powerOfTwoUpTo(int64_t limit) {
    return std::bit_floor<uint64_t>(std::max<int64_t>(limit, 1));
  }

  /// Neighbouring threads read neighbouring terms.
  void shareRuns() {
    size = powerOfTwoUpTo(std::clamp(terms / leastEach, std::min(terms, warp), blockThreads));
  }

  /// Neighbouring threads have neighbouring results.
  void shareColumns() {
    constexpr int64_t enoughThreads = 1 << 17, leastAcross = 8;
    const int64_t across = std::min<int64_t>(std::max(lanesDividing(results, warp), leastAcross),
                                             std::bit_ceil<uint64_t>(results));
    if (results < enoughThreads && terms > leastEach)
      size = powerOfTwoUpTo(std::min(blockThreads / across, terms / 2));
    stride = blockThreads / size;
  }
};

/// A reduction whose operands all have the same axes: the parts, the kept ones, and the reduced.
struct Stage {
  void launch(Recipe &recipe, const Teams &teams, int64_t parts) const {
    const Run lanes = {teams.lanes.axis + 1, teams.lanes.count};
    Shape shape = inputs[0].layout.shape, steps(shape.size(), 1);
    steps[lanes.axis] = lanes.count;

    KernelWriter writer(recipe, "Reduction.h", blockThreads);
    const int64_t results =
        writer.grid("Results", Dims(shape).first(kept), Dims(steps).first(kept));
    writer.grid("Terms", Dims(shape).subspan(kept), Dims(steps).subspan(kept));
    writer.constant("lanes", lanes.count);
    writer.constant("lanesAreResults", teams.lanesAreResults);
    writer.constant("teamSize", teams.size);
    writer.constant("teamStride", teams.stride);
    writer.constant("parts", parts);
    const std::string state = text("Array<float, {}>", statistic.fields);
    writer.function(state, "none", 0, statistic.none);
    writer.function(state, "start", inputs.size(), statistic.start);
    writer.function(state, "merge", 2, statistic.merge);
    writer.function(text("Array<float, {}>", outputs.size()), "finish", 1, statistic.finish);

    const TileShape tile = {{}, lanes};
    std::string statements = text("Reduction<Problem> reduction;\n  reduction.gather({});\n  ",
                                  writer.tensors(inputs, tile));
    if (rewrite) {
      writer.function("float", "compute", 3, rewrite->body);
      statements += text("reduction.rewrite({});",
                         writer.tensors(std::array{rewrite->result, inputs[0]}, tile));
    } else {
      statements += text("reduction.write({});",
                         writer.tensors(outputs, teams.lanesAreResults ? tile : TileShape()));
    }
    // Left to itself, the compiler spills the totals of more than four results.
    const bool needsRegisters = teams.lanesAreResults && lanes.count > 4;
    recipe.launch(writer.finish(statements, results * teams.size, needsRegisters));
  }

  Statistic statistic;
  size_t kept;
  std::vector<Operand> inputs = {}, outputs = {};
  std::optional<Reduction::Rewrite> rewrite = {};
};

class ReductionPlanner {
public:
  /// `operands` are the inputs, the results, and any rewritten one, in the reduction's whole shape.
  ReductionPlanner(Recipe &recipe, const Reduction &reduction, std::vector<Operand> all)
      : recipe(recipe), reduction(reduction), operands(std::move(all)) {
    // The largest input sets the order of the axes.
    auto inputs = std::span(operands).first(reduction.inputs.size());
    operands.insert(operands.begin(), Operand(std::ranges::max(inputs, {}, &Operand::movedBytes)));
    kept = separateAxes(operands, reduction.results[0].layout.shape);
    leader = operands.front().layout;
    operands.erase(operands.begin());
  }

  void plan(bool mayCut) {
    const Teams teams(leader, kept);
    const int64_t parts = mayCut ? teams.partsToFillGpu() : 1;
    Stage stage = {reduction.statistic, kept + 1};
    for (size_t i = 0; i < reduction.inputs.size() + reduction.results.size(); ++i)
      (i < reduction.inputs.size() ? stage.inputs : stage.outputs)
          .push_back(operands[i].withAxis(0, parts, 0));
    if (parts > 1)
      return planInParts(stage, teams, parts);
    if (reduction.rewrite)
      stage.rewrite = {reduction.rewrite->body, operands.back().withAxis(0, 1, 0)};
    stage.launch(recipe, teams, 1);
  }

private:
  void planInParts(Stage stage, const Teams &teams, int64_t parts);

  Recipe &recipe;
  const Reduction &reduction;
  std::vector<Operand> operands;
  Layout leader;
  size_t kept;
};

void plan(Recipe &recipe, const Reduction &reduction, bool mayCut) {
  std::vector<Operand> operands = reduction.inputs;
  operands.insert(operands.end(), reduction.results.begin(), reduction.results.end());
  if (reduction.rewrite)
    operands.push_back(reduction.rewrite->result);
  Shape shape;
  for (const Operand &input : reduction.inputs)
    shape = broadcastShapes(shape, input.layout.shape);
  for (Operand &operand : operands) {
    operand = operand.broadcastTo(shape);
    if (!canSpecialize(operand.layout))
      return;
  }
  ReductionPlanner(recipe, reduction, std::move(operands)).plan(mayCut);
}

/// The first launch writes each part's state, and a second one merges those.
void ReductionPlanner::planInParts(Stage stage, const Teams &teams, int64_t parts) {
  const size_t fields = reduction.statistic.fields;
  Shape shape = stage.inputs[0].layout.shape;
  std::fill(shape.begin() + stage.kept, shape.end(), 1);

  Reduction second = {reduction.statistic, {}, std::exchange(stage.outputs, {})};
  second.statistic.start = returning(fields, [](size_t i) { return text("x{}", i); });
  for (Operand &result : second.results) {
    result.layout.shape = shape;
    result.layout.shape[0] = 1;
  }
  for (size_t field = 0; field < fields; ++field)
    second.inputs.push_back(recipe.temporary(ElementType::F32, shape));

  stage.statistic.finish = "return x0;";
  stage.outputs = second.inputs;
  stage.launch(recipe, teams, parts);
  cuda::plan(recipe, second, /*mayCut=*/false);
  if (const auto &rewrite = reduction.rewrite)
    specializeMap(recipe, rewrite->body, rewrite->result,
                  {reduction.inputs[0], reduction.results[0], reduction.results[1]});
}

} // namespace

void specializeReduction(Recipe &recipe, const Reduction &reduction) {
  // The states of a block's threads must fit in its shared memory.
  constexpr size_t mostFields = 4;
  if (reduction.statistic.fields <= mostFields)
    plan(recipe, reduction, /*mayCut=*/true);
}

} // namespace nncc::cuda
