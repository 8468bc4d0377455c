#pragma once

#include "runtime/backends/Backend.h"
#include "runtime/backends/threads/Limits.h"
#include "runtime/core/MappedFile.h"
#include "runtime/core/Range.h"
#include "runtime/core/TensorInfo.h"
#include "runtime/loader/SizeTable.h"

namespace nncc {

/// The newest that this runtime reads.
inline constexpr uint32_t formatVersion = 2;
inline constexpr int64_t maxTurns = 1 << 24;

/// Where an operand's buffer is. Its layout's offset is from the start of that buffer.
struct Place {
  schema::Space space;
  uint32_t index;
  /// In a loop, what each turn adds to that offset.
  int64_t turnStride = 0;

  bool sharesBufferWith(const Place &other) const {
    return space == other.space && index == other.index;
  }
};

struct Step {
  std::string name;
  Call call;
  std::vector<Place> inputs, outputs;
  int64_t scratchOffset = 0, scratchBytes = 0;
  /// Whether an earlier step computed the same values.
  bool recomputes = false;
  /// The compiler's prediction, for all its turns.
  float microseconds = 0;
  /// Of the portion that it is in.
  int64_t samples = 1;
  std::optional<size_t> loop;
  size_t lane = 0;
  Range turns;
  /// What its work is cut for, however many threads then run it.
  int workers = 1;
  /// If it is a layer of a group, it runs only as that says.
  std::optional<size_t> group;
  /// Those of the schema's `sizes` that are not empty. Operands count the inputs, then the outputs.
  std::map<size_t, std::vector<uint32_t>> operandSizes;
  std::map<std::string, std::vector<uint32_t>> attributeSizes;

  bool varies() const { return !operandSizes.empty() || !attributeSizes.empty(); }
  /// Of the call's inputs, and then its outputs.
  Layout &operand(size_t number) {
    return number < inputs.size() ? call.inputs[number] : call.outputs[number - inputs.size()];
  }
};

/// See the schema for these two.
struct Loop {
  std::vector<Range> lanes;
  int64_t turns = 0;
};
struct Portion {
  int64_t samples;
  Range steps;
};

/// See the schema.
struct Growth {
  uint32_t held, next;
  bool appends;
  std::optional<schema::Slices> slices;
};

struct Entry {
  std::string name;
  std::vector<TensorInfo> inputs, outputs;
  std::vector<Step> steps;
  std::vector<schema::AllocationT> allocations;
  /// Whether it reads what the entry point before it has left in the arena.
  bool resumes = false;
  /// Whether it writes the arena beyond the state, where such values are left.
  bool writesBeyondState = false;
  int64_t batch = 1;
  /// There is at least one.
  std::vector<Portion> portions;
  std::vector<Loop> loops;
  SizeTable table;
  std::vector<schema::ControlT> requirements, controls;
  std::vector<schema::GroupT> groups;
  std::optional<Growth> growth;

  bool runsInSlices() const { return growth && growth->slices; }
  /// Whether those cut it along its second axis.
  bool hasTokens(const TensorInfo &tensor) const;

  /// Whether any size, or the order of its steps, is chosen at run time.
  bool varies() const { return !table.sizes.empty(); }
  /// Without any, the buffers that are bound say how many samples a run has.
  bool hasVaryingInputs() const {
    return std::ranges::any_of(inputs,
                               [](const TensorInfo &input) { return !input.sizes.empty(); });
  }

  /// How many steps may run at the same time as `step`, itself included.
  size_t lanesAround(const Step &step) const {
    return step.loop ? loops[*step.loop].lanes.size() : step.group ? groups[*step.group].lanes : 1;
  }
  /// The most that one of its inputs or outputs takes in a run on so many samples.
  int64_t bytesOf(const TensorInfo &tensor, int64_t samples) const {
    return tensor.hasSamples ? tensor.bytes() / batch * samples : tensor.bytes();
  }
};

/// A tensor that outlasts a run.
struct Variable : TensorInfo {
  schema::Role role;
  Place place;
  /// In bytes.
  int64_t offset;
  std::optional<size_t> growingAxis;

  bool isMutable() const { return place.space == schema::Space::Arena; }
  /// Whether the source model has it too.
  bool isWeightOrStatistic() const {
    return role == schema::Role::Weight || role == schema::Role::Statistic;
  }
};

/// The entry point that sets a training plan's variables, and so must run before any other.
inline constexpr std::string_view initEntryName = "init";

/// A plan that has been checked in full: running it touches only the memory that it declares.
class Plan {
public:
  /// Maps the file. Throws, naming it, if it is not a sound plan.
  explicit Plan(const std::string &path);
  /// Borrows `bytes`, which must be aligned.
  explicit Plan(std::span<const std::byte> bytes);
  /// Checks a description that has yet to be written. It has no weights, and so cannot run.
  explicit Plan(const schema::PlanT &description) { read(description); }

  const std::byte *weight(size_t segment) const { return weights + segments[segment].offset(); }
  std::span<const std::byte> allWeights() const {
    return {weights, static_cast<size_t>(weightBytes)};
  }
  /// Reads all the weights, which loading does not, and throws if they are not as they were
  /// written.
  void verifyWeights() const;
  /// Whether it is an inference plan with variables.
  bool keepsState() const { return !variables.empty() && variables[0].role == schema::Role::State; }
  /// The most that such a state can grow to.
  int64_t stateCapacity() const;

  std::optional<size_t> findEntry(std::string_view name) const;
  std::optional<size_t> findVariable(std::string_view name) const;

  uint32_t version;
  Backend backend;
  std::string isa;
  int threads;
  Precision precision;
  int64_t arenaBytes, weightBytes;
  /// The start of the arena, which keeps its contents from run to run.
  int64_t stateBytes;
  uint64_t sourceChecksum;
  std::vector<schema::Segment> segments;
  std::vector<Variable> variables;
  std::vector<Entry> entries;
  std::vector<schema::StageT> stages;
  std::vector<schema::PropertyT> metadata;
  bool prefersMemory;

private:
  void read(std::span<const std::byte> bytes);
  void read(const schema::PlanT &stored);

  std::optional<MappedFile> file;
  const std::byte *weights = nullptr;
  uint64_t weightChecksum = 0;
};

/// The lowest format version that can express a step, which makes this call.
uint32_t formatVersionFor(const schema::StepT &step, const Call &call);

/// Gives an entry point that has its steps its portions, loops and groups, or throws.
void readLoops(const Plan &plan, Entry &entry, const schema::EntryT &stored);
/// The same for its sizes and controls, once it has those.
void readSizes(const Plan &plan, Entry &entry, const schema::EntryT &stored);

/// Throws unless the step is a valid call that stays within its buffers and overlaps them only as
/// its kernel allows.
void verifyStep(const Plan &plan, const Entry &entry, const Step &step);

/// Throws if one lane of a loop writes to another's scratch.
void verifyLanes(std::span<const Step> steps, const Loop &loop);

/// Throws unless the variables have names of their own and lie within a weight segment, or apart
/// from each other within the state.
void verifyVariables(const Plan &plan);

} // namespace nncc
