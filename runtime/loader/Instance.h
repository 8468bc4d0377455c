#pragma once

#include "runtime/core/AlignedBuffer.h"
#include "runtime/loader/Executable.h"

namespace nncc {

/// An executable with memory to run in. Use it from one thread at a time.
class Instance {
public:
  /// Allocates `arena` and `extra` where their data is null, and otherwise borrows them.
  explicit Instance(Executable &executable, std::span<std::byte> arena = {},
                    std::span<std::byte> extra = {});

  void bindInput(size_t entry, size_t index, std::span<const std::byte> data);
  void bindOutput(size_t entry, size_t index, std::span<std::byte> data);

  /// Throws unless all of the entry point's buffers are bound, and its outputs overlap nothing.
  void checkBindings(size_t entry) const;

  /// Lets a tool see each step's operands before and after it runs.
  struct Observer {
    virtual ~Observer() = default;
    virtual void before(size_t step, const Buffers &buffers) {}
    virtual void after(size_t step, const Buffers &buffers) {}
  };

  /// Expects sound bindings.
  void run(size_t entry, Observer *observer = nullptr);

private:
  struct Bindings {
    std::vector<std::span<const std::byte>> inputs, outputs;
  };

  const Entry &entryAt(size_t entry) const;
  std::byte *addressOf(const Bindings &bound, Place place, const Layout &layout) const;
  Buffers buffersFor(const Step &step, const Executable::Choice &choice, const Bindings &bound);

  const Executable &executable;
  AlignedBuffer ownArena, ownExtra;
  std::byte *arena, *extra;
  std::vector<Bindings> bindings;
  /// The current step's operands, with room for any step's.
  std::vector<const void *> inputs;
  std::vector<void *> outputs;
};

} // namespace nncc
