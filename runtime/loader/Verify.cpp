#include "runtime/kernels/Kernel.h"
#include "runtime/loader/Plan.h"

#include <set>

namespace nncc {
namespace {

using schema::Space;

/// Some bytes of one buffer.
struct Extent {
  Place place;
  std::pair<int64_t, int64_t> bytes;

  bool movesWith(const Extent &other) const {
    return bytes == other.bytes && place.turnStride == other.place.turnStride;
  }
  bool overlaps(const Extent &other) const {
    return place.sharesBufferWith(other.place) &&
           std::max(bytes.first, other.bytes.first) < std::min(bytes.second, other.bytes.second);
  }
};

/// All that an operand touches in all of a step's turns.
Extent sweptBy(const Step &step, Place place, const Layout &layout) {
  auto [first, end] = layout.byteRange();
  int64_t moved = checkedMul(place.turnStride, (step.turns.size() - 1) * sizeOf(layout.type));
  return {place,
          {checkedAdd(first, std::min<int64_t>(moved, 0)),
           checkedAdd(end, std::max<int64_t>(moved, 0))}};
}

Extent scratchOf(const Step &step) {
  return {{Space::Arena, 0},
          {step.scratchOffset, checkedAdd(step.scratchOffset, step.scratchBytes)}};
}

int64_t capacityOf(const Plan &plan, const Entry &entry, const Step &step, Place place) {
  if (place.space == Space::Arena && place.index == 0)
    return plan.arenaBytes;
  if (place.space == Space::Weights && place.index < plan.segments.size())
    return plan.segments[place.index].bytes();
  if (place.space == Space::Input && place.index < entry.inputs.size())
    return entry.bytesOf(entry.inputs[place.index], step.samples);
  if (place.space == Space::Output && place.index < entry.outputs.size())
    return entry.bytesOf(entry.outputs[place.index], step.samples);
  // Its bands are checked once they have their places.
  if (place.space == Space::Group && step.group)
    return std::numeric_limits<int64_t>::max();
  fail("an operand's buffer does not exist");
}

bool liesInItsBuffer(const Plan &plan, const Variable &variable) {
  auto [space, index, turnStride] = variable.place;
  auto fits = [&](int64_t capacity) {
    return variable.offset >= 0 && variable.offset <= capacity - variable.bytes();
  };
  if (space == Space::Weights)
    return index < plan.segments.size() && fits(plan.segments[index].bytes());
  return space == Space::Arena && index == 0 && fits(plan.stateBytes);
}

Extent requireInBuffer(const Plan &plan, const Entry &entry, const Step &step, Extent extent) {
  auto [first, end] = extent.bytes;
  require(first >= 0 && first <= end && end <= capacityOf(plan, entry, step, extent.place),
          "it reaches outside a buffer");
  return extent;
}

void verifyOperand(Place place, const Layout &layout) {
  // This bounds the strides that are never taken too, so kernels may multiply them.
  auto isModest = [](int64_t value) { return value >= -maxElements && value <= maxElements; };
  require(isModest(layout.offset) && isModest(place.turnStride) &&
              std::ranges::all_of(layout.strides, isModest),
          "an operand's strides are out of range");
  bool isWholeWeight = place.space == Space::Weights && layout.offset == 0 && place.turnStride == 0;
  require(!layout.packing || isWholeWeight, "only a whole weight can be packed");
}

} // namespace

void verifyStep(const Plan &plan, const Entry &entry, const Step &step) {
  auto extentOf = [&](Place place, const Layout &layout) {
    verifyOperand(place, layout);
    return requireInBuffer(plan, entry, step, sweptBy(step, place, layout));
  };

  std::vector<Extent> reads, writes;
  for (size_t i = 0; i < step.inputs.size(); ++i)
    reads.push_back(extentOf(step.inputs[i], step.call.inputs[i]));
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    require(step.outputs[i].space != Space::Weights && step.outputs[i].space != Space::Input,
            "it writes to read-only memory");
    writes.push_back(extentOf(step.outputs[i], step.call.outputs[i]));
  }
  require(step.scratchOffset % alignment == 0, "its scratch is not aligned");
  require(step.scratchBytes == 0 || step.scratchOffset >= plan.stateBytes,
          "its scratch lies in the state");
  writes.push_back(requireInBuffer(plan, entry, step, scratchOf(step)));

  Contract contract = verify(step.call);
  for (size_t write = 0; write < writes.size(); ++write) {
    for (size_t other = 0; other < write; ++other)
      require(!writes[write].overlaps(writes[other]), "two of its results overlap");
    for (size_t read = 0; read < reads.size(); ++read) {
      bool mayOverwrite = write == 0 && std::ranges::count(contract.overwritable, read) > 0;
      bool isInPlace = mayOverwrite && reads[read].movesWith(writes[write]);
      require(isInPlace || !writes[write].overlaps(reads[read]), "it overwrites its input {}",
              read);
    }
  }
}

void verifyLanes(std::span<const Step> all, const Loop &loop) {
  // A race on results only gives wrong numbers, but some kernels keep positions in their scratch.
  std::vector<Extent> scratches(loop.lanes.size(), {{Space::Arena, 0}, {maxElements, 0}});
  auto steps = all.first(loop.lanes.back().end).subspan(loop.lanes[0].begin);
  for (const Step &step : steps)
    if (auto &[first, end] = scratches[step.lane].bytes; step.scratchBytes > 0) {
      first = std::min(first, step.scratchOffset);
      end = std::max(end, scratchOf(step).bytes.second);
    }
  for (const Step &step : steps)
    for (size_t lane = 0; lane < scratches.size(); ++lane) {
      bool intrudes = scratchOf(step).overlaps(scratches[lane]);
      for (size_t i = 0; i < step.outputs.size(); ++i)
        intrudes |= sweptBy(step, step.outputs[i], step.call.outputs[i]).overlaps(scratches[lane]);
      require(lane == step.lane || !intrudes,
              "step '{}' is invalid: it writes to the scratch of another lane", step.name);
    }
}

void verifyVariables(const Plan &plan) {
  std::set<std::string_view> names;
  std::vector<const Variable *> inState;
  for (const Variable &variable : plan.variables) {
    require(names.insert(variable.name).second, "two variables are named '{}'", variable.name);
    require(liesInItsBuffer(plan, variable),
            "the variable '{}' lies outside the state and the weights", variable.name);
    require(variable.isMutable() || variable.isWeightOrStatistic(),
            "the variable '{}' lies in read-only memory", variable.name);
    require(variable.role != schema::Role::Seed ||
                (variable.type == ElementType::I64 && elementCount(variable.shape) == 1),
            "the seed '{}' is not one int64", variable.name);
    require((variable.role == schema::Role::State) == plan.keepsState() &&
                (!plan.keepsState() || plan.version >= 2),
            "the variable '{}' has no place in this kind of plan", variable.name);
    require(!variable.growingAxis || variable.shape[*variable.growingAxis] == plan.stateCapacity(),
            "the variable '{}' has another length than the rest of the state", variable.name);
    // Equal constants may share a segment.
    if (variable.isMutable() && variable.bytes() > 0)
      inState.push_back(&variable);
  }
  std::ranges::sort(inState, {}, &Variable::offset);
  for (size_t i = 1; i < inState.size(); ++i)
    require(inState[i - 1]->offset + inState[i - 1]->bytes() <= inState[i]->offset,
            "the variables '{}' and '{}' overlap", inState[i - 1]->name, inState[i]->name);
}

} // namespace nncc
