#pragma once

#include "runtime/backends/threads/Crew.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/loader/Selection.h"
#include "runtime/loader/State.h"
#include "runtime/loader/Tasks.h"

#include <atomic>

namespace nncc {

class Offload;

struct Cancelled : std::runtime_error {
  Cancelled() : std::runtime_error("the run was cancelled") {}
};

/// An executable with memory to run in. Use it from one thread at a time.
class Instance {
public:
  /// How many threads a request for `threads`, or for the default with 0, comes to.
  static int threadCount(const Plan &plan, int threads);

  /// Allocates `arena` and `extra` where their data is null, and otherwise borrows them. For a cuda
  /// plan they are device memory, and runs are only enqueued on `stream` unless that is null.
  Instance(Executable &executable, int threads, std::span<std::byte> arena = {},
           std::span<std::byte> extra = {}, void *stream = nullptr);
  ~Instance();

  int threads() const { return crew.threads; }

  /// Sets the sizes of later runs. Throws, changing nothing, unless the entry point takes them.
  void setShapes(size_t entry, const GivenShapes &shapes);
  /// Makes later runs in slices give outputs for so many of their last tokens, or with 0 for all.
  void keepOutputs(int64_t tokens);
  /// A size that depends on data is at its most, until a run has found it.
  Shape outputShape(size_t entry, size_t index);
  void bindInput(size_t entry, size_t index, std::span<const std::byte> data);
  void bindOutput(size_t entry, size_t index, std::span<std::byte> data);

  /// Throws unless all of the entry point's buffers are bound for its sizes, and its outputs
  /// overlap nothing.
  void checkBindings(size_t entry);
  /// Throws unless the arena holds what the entry point reads from it.
  void checkOrder(size_t entry) const;

  State &state() { return carried; }
  const State &state() const { return carried; }

  /// Where it lies. For a cuda plan, that is on the GPU unless it is a constant.
  std::span<const std::byte> variable(size_t index) const;
  /// Throws if the variable is a constant of the plan.
  std::span<std::byte> mutableVariable(size_t index);
  // These copy all of it, after any runs that are under way.
  void readVariable(size_t index, std::span<std::byte> to);
  void writeVariable(size_t index, std::span<const std::byte> from);

  /// Lets a tool see each step's operands before and after it runs, or on a GPU is enqueued. Lanes
  /// call it at once.
  struct Observer {
    virtual ~Observer() = default;
    virtual void before(const Task &task, const Buffers &buffers) {}
    virtual void after(const Task &task, const Buffers &buffers) {}
  };

  /// Expects sound bindings, and checks the order.
  void run(size_t entry, Observer *observer = nullptr);
  /// Any thread may call it. The run that is under way, if any, throws `Cancelled` after its step.
  void cancel() { isCancelled.store(true, std::memory_order_relaxed); }
  // These do nothing unless the plan is for cuda.
  /// Records the entry point's steps as a graph, which runs replay until a buffer on the GPU is
  /// rebound.
  void record(size_t entry);
  /// Throws if a run since the last wait met a bad index.
  void wait();

private:
  struct Bindings {
    std::vector<std::span<const std::byte>> inputs, outputs;
    /// What earlier portions or slices have covered of each tensor; the inputs come first.
    Shape skippedBytes;
    RunSizes sizes;
    Tasks tasks;
  };

  const Entry &entryAt(size_t entry) const;
  const Variable &variableAt(size_t index) const;
  int64_t boundSamples(size_t entry) const;

  /// Brings the sizes up to date with the state and the bindings, for a run that is yet to start.
  RunSizes &sizesForRun(size_t entry);

  /// One run of a portion.
  struct Pass {
    size_t entry;
    Observer *observer;
  };
  /// A lane's current step's operands, with room for any step's.
  struct alignas(alignment) Operands {
    std::vector<const void *> inputs;
    std::vector<void *> outputs;
  };

  std::byte *borrowOrAllocate(std::span<std::byte> given, int64_t needed, AlignedBuffer &own,
                              const char *role);
  void copy(std::span<std::byte> to, std::span<const std::byte> from, size_t variable);

  void runSlices(size_t entry, Observer *observer);
  void runPortions(size_t entry, Observer *observer);
  void runPortion(const Pass &pass, Range steps);
  /// Carries out a control, and returns whether it is a jump that is taken.
  bool jumpsAt(const Pass &pass, const schema::ControlT &control);
  /// Runs a step, or the loop or the group that it is in. Returns the step after those.
  int64_t runFrom(const Pass &pass, int64_t index);
  void runBands(const Pass &pass, Tasks::Bands bands);
  void upload(const Pass &pass, const Step &step);
  void runTask(const Pass &pass, const Task &task, int64_t turn);
  void requireInCallersBuffer(const Pass &pass, Place place, const Layout &layout,
                              int64_t turn) const;
  const std::byte *callersBuffer(const Pass &pass, Place place) const;
  const std::byte *baseOf(const Pass &pass, Place place) const;
  std::byte *addressOf(const Pass &pass, Place place, const Layout &layout, int64_t turn) const;

  const Executable &executable;
  Crew crew;
  /// Null unless the plan is for cuda.
  std::unique_ptr<Offload> offload;
  AlignedBuffer ownArena, ownExtra;
  std::byte *arena, *extra;
  State carried;
  int64_t keptTokens = 1;
  std::vector<Bindings> bindings;
  bool isInitialized = executable.plan.stateBytes == 0 || executable.plan.keepsState();
  /// The entry point that can resume from what is now in the arena.
  std::optional<size_t> resumable;
  std::vector<Operands> lanes;
  std::atomic<bool> isCancelled = false;
};

} // namespace nncc
