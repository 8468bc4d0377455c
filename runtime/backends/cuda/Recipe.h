#pragma once

#include "runtime/backends/Backend.h"
#include "runtime/backends/cuda/Device.h"
#include "runtime/core/Program.h"

namespace nncc::cuda {

/// A view of one of a step's buffers. Its offset counts from the address in `Buffers`.
struct Operand {
  Tensor::Buffer buffer = Tensor::None;
  size_t index = 0;
  Layout layout;

  Operand with(Layout other) const { return {buffer, index, std::move(other)}; }
  Operand sliced(size_t axis, int64_t start, int64_t size) const;
  std::byte *address(const Buffers &buffers) const;
  /// With the layout's own axes.
  Tensor tensor() const;
};

Operand inputOf(const Call &call, size_t index);
Operand outputOf(const Call &call, size_t index = 0);

/// Launches in a row.
class Sequence {
public:
  using Action = std::function<void(const Buffers &)>;

  void add(Action action) { actions.push_back(std::move(action)); }
  void launch(Work work, int64_t threads);
  void operator()(const Buffers &buffers) const {
    for (const Action &action : actions)
      action(buffers);
  }

private:
  std::vector<Action> actions;
};

/// How one call runs on a device. It is made with no device at hand, so that the compiler learns
/// its scratch.
class Recipe final : public Implementation, public Sequence {
public:
  /// Says whether it has enqueued the call.
  using Attempt = std::function<bool(const Buffers &, Arguments)>;

  void prepareOn(Device &device, bool allowsTf32) override;
  void run(const Buffers &buffers) const override { (*this)(buffers); }

  /// A dense tensor in the scratch.
  Operand temporary(ElementType type, Dims shape, Dims order);
  Operand temporary(ElementType type, Dims shape) {
    return temporary(type, shape, rowMajorOrder(shape.size()));
  }

  /// A call of a library, which gets a workspace of so many bytes. All of a recipe's share one,
  /// which must be the last thing in its scratch.
  Attempt library(std::variant<ConvolutionProblem, MatmulProblem> problem, int64_t workspaceBytes);

private:
  struct Prepared {
    std::variant<ConvolutionProblem, MatmulProblem> problem;
    int64_t workspaceBytes;
    std::unique_ptr<LibraryCall> call;
  };
  std::vector<std::unique_ptr<Prepared>> libraryCalls;
  std::optional<int64_t> workspaceAt;
};

// Building blocks. Inputs broadcast to the result, or to each other for a reduction.
void addMap(Sequence &sequence, const Program &program, const Operand &result,
            std::vector<Operand> inputs);
void addCopy(Sequence &sequence, const Operand &result, const Operand &input);
/// The axes along which the result has size 1 are combined, and the total is divided by `divisor`.
void addReduction(Recipe &recipe, const Program &program, Function combiner, const Operand &result,
                  std::vector<Operand> inputs, int64_t divisor = 1);

/// Gives equally shaped operands one grid, of as few axes as their strides allow, in the memory
/// order of the first. Throws if there are still too many.
Grid shareGrid(std::span<const Operand> operands, std::span<Tensor> tensors);
/// The same, for all axes but one, along which they may differ in size.
Lines shareLines(std::vector<Operand> operands, size_t axis, std::span<Tensor> tensors);

} // namespace nncc::cuda
