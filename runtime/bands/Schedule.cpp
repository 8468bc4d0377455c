#include "runtime/bands/Schedule.h"

#include "runtime/core/Program.h"
#include "runtime/kernels/Kernel.h"

#include <numeric>
#include <ranges>
#include <utility>

namespace nncc::bands {

Call copyCall(const Layout &from, const Layout &to) {
  return {"map", {from}, {to}, {{"program", Program::of(Function::Identity).encode()}}};
}

void chooseKernel(Step &step, const Target &target) {
  if (step.call.outputs[0].elements() == 0)
    return;
  // At run time, the layers come from a file.
  verify(step.call);
  step.implementation = selectImplementation(target, step.call);
  if (!step.implementation->readsWeightOf(step.call))
    throw NeedsRepacking(
        text("a band of '{}' needs its weight packed in another way", step.call.kernel));
  step.scratchBytes = alignUp(step.implementation->scratchBytes);
}

namespace {

/// Of a result or a band, so that their products with the paces cannot overflow.
constexpr int64_t mostRows = 1 << 24;

/// A layer as the loop has it. Its result goes either outside or to its readers, never to both.
struct Stage : Layer {
  Stage(const Layer &layer, size_t origin) : Layer(layer), origin(origin) {
    require(call.outputs.size() == 1 && axis < result().rank() && result().elements() > 0 &&
                rows() <= mostRows && reachesOf(call, axis),
            "'{}' cannot run in bands along axis {}", call.kernel, axis);
    reaches = *reachesOf(call, axis);
  }

  const Layout &result() const { return call.outputs[0]; }
  int64_t rows() const { return result().shape[axis]; }
  int64_t rowElements() const { return result().elements() / rows(); }

  /// The result's layout with its rows outermost, as its buffer has them.
  Layout buffered() const {
    Shape order = result().order();
    std::ranges::stable_partition(order, [&](size_t each) { return each == axis; });
    return hasWholeRows(result(), axis) ? result()
                                        : Layout::dense(result().type, result().shape, order);
  }

  /// The layer that it is or, if it `isCopy`, whose result it exports.
  size_t origin;
  bool isCopy = false;
  std::vector<Reach> reaches;
  /// Stages, each with the reach of the input that reads this one.
  std::vector<std::pair<size_t, Reach>> readers;
  /// Its rows in a turn of the thinnest bands.
  int64_t pace = 0;
};

void setPaces(std::vector<Stage> &stages) {
  // Where a stage enlarges, those after it must take whole rows of what it reads.
  auto divide = [&](int64_t rows, int64_t divisor) {
    const int64_t factor = divisor / std::gcd(rows, divisor);
    for (Stage &stage : stages) {
      stage.pace = checkedMul(stage.pace, factor);
      require(stage.pace <= mostRows, "a group's strides are too large");
    }
    return checkedMul(rows, factor) / divisor;
  };
  stages.back().pace = 1;
  for (size_t i = stages.size(); i-- > 0;) {
    Stage &stage = stages[i];
    // An exporting copy follows the stage that it copies, which its other readers have paced.
    if (stage.isCopy && i + 1 < stages.size())
      stage.pace = stages[i - 1].pace;
    if (stage.pace == 0)
      stage.pace =
          checkedMul(stages.back().pace, std::max<int64_t>(stages.back().scale / stage.scale, 1));
    for (size_t input = 0; input < stage.producers.size(); ++input)
      if (std::optional<size_t> producer = stage.producers[input]) {
        const Reach &reach = stage.reaches[input];
        int64_t pace = divide(checkedMul(stage.pace, reach.stride), reach.repeats);
        require(pace <= mostRows, "a group's strides are too large");
        require(stages[*producer].pace == 0 || stages[*producer].pace == pace,
                "the readers of a result move at different paces");
        stages[*producer].pace = pace;
      }
  }
}

std::vector<Stage> stagesOf(const Group &group) {
  require(!group.layers.empty() && group.rows >= 1 && group.lanes >= 1,
          "a group needs layers, rows and lanes");
  std::vector<bool> isRead(group.layers.size());
  for (const Layer &layer : group.layers)
    for (std::optional<size_t> producer : layer.producers)
      if (producer)
        isRead[*producer] = true;

  std::vector<Stage> stages;
  std::vector<size_t> stageOf;
  for (const Layer &layer : group.layers) {
    size_t number = stageOf.size();
    stageOf.push_back(stages.size());
    Stage &stage = stages.emplace_back(layer, number);
    for (std::optional<size_t> &producer : stage.producers)
      if (producer)
        producer = stageOf[*producer];
    stage.isExported = !isRead[number];
    require(layer.isExported || isRead[number], "a result in a group is never read");
    if (layer.isExported && isRead[number]) {
      const Layout &result = layer.call.outputs[0];
      stages.emplace_back(
          Layer{copyCall(result, result), layer.axis, layer.scale, {stageOf.back()}, true}, number);
      stages.back().isCopy = true;
    }
  }
  for (size_t reader = 0; reader < stages.size(); ++reader)
    for (size_t i = 0; i < stages[reader].producers.size(); ++i)
      if (std::optional<size_t> producer = stages[reader].producers[i]) {
        Stage &source = stages[*producer];
        const Reach &reach = stages[reader].reaches[i];
        require(reach.axis && readsByRows(stages[reader].call.inputs[i], *reach.axis,
                                          source.result(), source.axis),
                "'{}' cannot read its input {} in bands", stages[reader].call.kernel, i);
        source.readers.emplace_back(reader, reach);
      }
  setPaces(stages);
  return stages;
}

/// Plays one lane through its turns, and joins the steps that repeat.
class Lane {
public:
  Lane(const std::vector<Stage> &stages, int64_t bandRows, Range share)
      : stages(stages), states(stages.size()), runs(stages.size()) {
    const int64_t lastRows = stages.back().rows(), lastPace = stages.back().pace;
    int64_t firstTurn = 0;
    for (size_t i = stages.size(); i-- > 0;) {
      State &state = states[i];
      int64_t pace = stages[i].pace;
      state.pace = ceilDiv(bandRows, lastPace) * pace;
      if (stages[i].isExported) {
        state.due = share.begin * pace / lastPace;
        state.rows =
            Range{state.due, share.end == lastRows ? stages[i].rows() : share.end * pace / lastPace}
                .within({0, stages[i].rows()});
      } else {
        followReaders(i);
      }
      state.done = state.origin = state.rows.begin;
      if (state.rows.size() > 0)
        firstTurn = std::min(firstTurn, -ceilDiv(state.due - state.rows.begin, state.pace));
    }
    // Layers that run ahead of their readers start in earlier turns, so that no band is taller.
    for (State &state : states)
      state.due += firstTurn * state.pace;
    while (std::ranges::any_of(states, &State::hasRowsLeft)) {
      int64_t alike = maxElements;
      for (size_t i = 0; i < stages.size(); ++i) {
        const State before = states[i];
        const size_t runsBefore = runs[i].size();
        advance(i);
        alike = runs[i].size() > runsBefore ? 0 : std::min(alike, turnsLikeThis(i, before));
      }
      ++turn;
      skip(alike);
    }
  }

  /// Chooses kernels and places the buffers from `scratchBytes` on, which grows by what they take.
  std::vector<Step> finish(const Target &target, const Packer &pack, int64_t &scratchBytes) {
    std::vector<Slot> slots;
    int64_t count = std::ssize(stages);
    for (int64_t i = 0; i < count; ++i) {
      const Stage &stage = stages[i];
      int64_t bytes =
          alignUp(states[i].capacity * stage.rowElements() * sizeOf(stage.result().type));
      int64_t end = stage.readers.empty() ? i : stage.readers.back().first + 1;
      slots.push_back({states[i].outlastsTurn ? Range{0, count} : Range{i, end}, bytes});
    }
    for (int64_t i = 0; i < count; ++i) {
      slots.push_back({{i, i + 1}, 0});
      for (Run &run : runs[i]) {
        chooseKernel(run.step, target);
        slots.back().bytes = std::max(slots.back().bytes, run.step.scratchBytes);
      }
    }
    const int64_t bytes = pack(slots);

    std::vector<Step> steps;
    for (int64_t i = 0; i < count; ++i) {
      std::ranges::stable_sort(runs[i], {}, &Run::position);
      for (Run &run : runs[i]) {
        for (size_t k = 0; k < run.buffers.size(); ++k)
          if (Layout &layout = layoutOf(run.step.call, k); run.buffers[k])
            layout.offset += (scratchBytes + slots[*run.buffers[k]].offset) / sizeOf(layout.type);
        run.step.scratchOffset = scratchBytes + slots[count + i].offset;
        steps.push_back(std::move(run.step));
      }
    }
    scratchBytes += bytes;
    return steps;
  }

private:
  struct State {
    bool hasRowsLeft() const { return done < rows.end; }

    /// All that this lane computes.
    Range rows;
    /// Each turn adds `pace` to the rows that are `due`, which may lie beyond either end of those.
    int64_t pace = 1, due = 0, done = 0;
    /// The buffer's first row, and how many it must hold.
    int64_t origin = 0, capacity = 0;
    bool outlastsTurn = false;
  };

  /// A step, and what the next turn's must be like to join it.
  struct Run {
    Step step;
    /// Among its stage's steps in a turn.
    int64_t position;
    /// For each operand, the stage whose buffer it is in.
    std::vector<std::optional<size_t>> buffers;
  };

  static Layout &layoutOf(Call &call, size_t operand) {
    return operand < call.inputs.size() ? call.inputs[operand] : call.outputs[0];
  }

  void followReaders(size_t stage) {
    State &state = states[stage];
    bool isFirst = true;
    for (auto [reader, reach] : stages[stage].readers) {
      const State &theirs = states[reader];
      if (theirs.rows.size() == 0)
        continue;
      Range rows = reach.sourcesOf(theirs.rows).within({0, stages[stage].rows()});
      int64_t due = reach.sourcesOf({0, theirs.due}).end;
      state.due = isFirst ? due : std::max(state.due, due);
      state.rows = isFirst ? rows
                           : Range{std::min(state.rows.begin, rows.begin),
                                   std::max(state.rows.end, rows.end)};
      isFirst = false;
    }
  }

  /// The first row of a stage's result that is yet to be read, or its end.
  int64_t firstNeeded(size_t stage) const {
    int64_t first = states[stage].done;
    for (auto [reader, reach] : stages[stage].readers)
      if (states[reader].hasRowsLeft())
        first = std::min(first, reach.sourcesOf({states[reader].done, 0}).begin);
    return std::max(first, states[stage].origin);
  }

  void advance(size_t stage) {
    State &state = states[stage];
    state.due += state.pace;
    Range kept{firstNeeded(stage), state.done},
        added{state.done, std::min(state.due, state.rows.end)};
    state.outlastsTurn |= kept.size() > 0;
    if (added.size() <= 0)
      return;
    if (!stages[stage].isExported) {
      carry(stage, kept);
      state.capacity = std::max(state.capacity, added.end - state.origin);
    }
    compute(stage, added);
    state.done = added.end;
  }

  /// How many more turns are sure to repeat the one that a stage has just taken, if those of the
  /// other stages do. They stop short of every edge.
  int64_t turnsLikeThis(size_t index, const State &before) const {
    const Stage &stage = stages[index];
    const State &state = states[index];
    const bool isSteady = state.done == before.done + state.pace &&
                          (stage.isExported || state.origin == before.origin + state.pace);
    if (!isSteady || findKernel(stage.call.kernel).hasUnevenParts)
      return 0;
    int64_t turns = (state.rows.end - state.done) / state.pace;
    for (size_t i = 0; i < stage.reaches.size(); ++i) {
      const Reach &reach = stage.reaches[i];
      if (!reach.axis)
        continue;
      const Range read = reach.sourcesOf({before.done, state.done});
      const int64_t left = stage.call.inputs[i].shape[*reach.axis] - read.end;
      turns = std::min(
          turns, read.begin < 0 ? 0 : left / ceilDiv(state.pace * reach.stride, reach.repeats));
    }
    return std::max<int64_t>(turns - 1, 0);
  }

  /// Repeats the last turn without playing it, so that a schedule's cost does not grow with its
  /// rows.
  void skip(int64_t turns) {
    for (size_t i = 0; i < stages.size() && turns > 0; ++i) {
      const int64_t rows = turns * states[i].pace;
      states[i].due += rows;
      states[i].done += rows;
      states[i].origin += stages[i].isExported ? 0 : rows;
      for (Run &run : runs[i])
        if (run.step.turns.end == turn)
          run.step.turns.end += turns;
    }
    turn += turns;
  }

  /// Moves rows to the top of their buffer, in pieces that do not overlap where they go.
  void carry(size_t stage, Range kept) {
    int64_t shift = kept.begin - std::exchange(states[stage].origin, kept.begin), position = 0;
    if (shift == 0)
      return;
    forEachPart({0, kept.size()}, shift, [&](Range piece) {
      int64_t each = stages[stage].rowElements();
      Layout to = Layout::rowMajor(stages[stage].result().type, Shape{piece.size() * each}),
             from = to;
      to.offset = piece.begin * each;
      from.offset = to.offset + shift * each;
      const Operand buffered{std::nullopt, /*isInScratch=*/true};
      Step step{stages[stage].origin, copyCall(from, to), {buffered, buffered}, {}};
      record(stage, {std::move(step), position++, {stage, stage}});
    });
  }

  /// Turns a slice of a stage's whole result into one of its buffer.
  void moveToBuffer(Layout &slice, size_t stage, int64_t firstRow) const {
    const Stage &owner = stages[stage];
    if (!hasWholeRows(owner.result(), owner.axis)) {
      slice.strides = owner.buffered().strides;
      slice.offset = firstRow * owner.rowElements();
    }
    slice.offset -= states[stage].origin * owner.rowElements();
  }

  void compute(size_t index, Range rows) {
    const Stage &stage = stages[index];
    Run run{
        {stage.origin, narrow(stage.call, stage.axis, rows), {}, {}}, maxElements, stage.producers};
    for (size_t i = 0; i < stage.producers.size(); ++i) {
      run.step.operands.push_back(
          {stage.isCopy ? std::nullopt : std::optional(i), stage.producers[i].has_value()});
      if (std::optional<size_t> producer = stage.producers[i])
        moveToBuffer(run.step.call.inputs[i], *producer,
                     std::max<int64_t>(stage.reaches[i].sourcesOf(rows).begin, 0));
    }
    run.step.operands.push_back({std::nullopt, !stage.isExported});
    run.buffers.push_back(stage.isExported ? std::nullopt : std::optional(index));
    if (!stage.isExported)
      moveToBuffer(run.step.call.outputs[0], index, rows.begin);
    record(index, std::move(run));
  }

  void record(size_t stage, Run run) {
    run.step.turns = {turn, turn + 1};
    auto earlier = std::views::reverse(runs[stage]);
    auto last = std::ranges::find(earlier, run.position, &Run::position);
    if (last == earlier.end() || !extend(last->step, run.step.call))
      runs[stage].push_back(std::move(run));
  }

  /// Adds this turn to `step`, if `call` is the same but for operands outside that move evenly.
  bool extend(Step &step, Call call) const {
    std::vector<Operand> operands = step.operands;
    for (size_t k = 0; k < operands.size(); ++k) {
      int64_t first = layoutOf(step.call, k).offset, &offset = layoutOf(call, k).offset;
      if (step.turns.size() == 1 && !operands[k].isInScratch)
        operands[k].turnStride = offset - first;
      offset -= operands[k].turnStride * step.turns.size();
    }
    if (step.turns.end != turn || call != step.call)
      return false;
    step.operands = std::move(operands);
    ++step.turns.end;
    return true;
  }

  const std::vector<Stage> &stages;
  std::vector<State> states;
  std::vector<std::vector<Run>> runs;
  int64_t turn = 0;
};

} // namespace

Schedule::Schedule(const Group &group, const Target &target, const Packer &pack) {
  std::vector<Stage> stages = stagesOf(group);
  int64_t rows = stages.back().rows(), each = ceilDiv(rows, group.lanes);
  // Whole patches suit Winograd's method, where they cost little balance.
  constexpr int64_t patch = 4;
  if (each >= 8 * patch)
    each = ceilDiv(each, patch) * patch;
  require(group.lanes <= target.workers, "a group cannot have more lanes than workers");
  const Target ofLane = each < rows ? target.withWorkers(1) : target;
  forEachPart({0, rows}, each, [&](Range share) {
    lanes.push_back(Lane(stages, group.rows, share).finish(ofLane, pack, scratchBytes));
  });
}

} // namespace nncc::bands
