#pragma once

#include "runtime/backends/Target.h"
#include "runtime/backends/cuda/Operand.h"
#include "runtime/backends/cuda/Preparation.h"

namespace nncc::cuda {

/// A kernel that is written for one launch.
struct Specialized {
  std::string source;
  Launch size;
  /// Those whose addresses it takes.
  std::vector<Operand> operands;
};

/// The launches that make up one call. A planner writes it twice: with no site, so that the
/// compiler learns its scratch and its cost, and again as the plan is loaded. With no site every
/// library and kernel is taken to be at hand, so what a planner does without one of them must need
/// no more temporaries.
class Recipe {
public:
  Recipe(Precision precision, const Site *site) : precision(precision), site(site) {}

  /// In bytes, of the address of its first element.
  int alignmentOf(const Operand &operand) const;
  bool overwrites(size_t input) const { return site && site->inputs[input].isOverwritten; }

  /// A dense tensor in the scratch.
  Operand temporary(ElementType type, Dims shape, Dims order);
  Operand temporary(ElementType type, Dims shape) {
    return temporary(type, shape, rowMajorOrder(shape.size()));
  }

  /// Later launches may overwrite the temporaries that `body` makes.
  void withOwnTemporaries(const std::function<void()> &body) {
    const int64_t before = usedBytes;
    body();
    usedBytes = before;
  }

  /// Of a generic kernel.
  void launch(const Work &work, int64_t threads);
  /// Only within `specialize`.
  void launch(Specialized kernel);
  /// Plans some work twice. The second way is taken if the first launches nothing, or if one of its
  /// kernels does not compile.
  void specialize(const std::function<void()> &specialized, const std::function<void()> &generic);

  using Problem = decltype(Request::problem);
  using Operands = LibraryOperands<Operand>;
  /// Whether the library's best engine runs these calls in so much workspace.
  bool suitsBestEngine(const Problem &problem, std::span<const Operands> calls,
                       int64_t workspaceBytes) const;
  /// Makes each of the calls, and has `around` plan whatever goes with it. Returns false, having
  /// planned nothing, if no engine fits.
  using Around = std::function<void(size_t number, const std::function<void()> &call)>;
  bool callLibrary(const Problem &problem, std::span<const Operands> calls, int64_t workspaceBytes,
                   const Around &around = {});

  /// Chooses between the ways, once the kernels are compiled.
  void settle();
  void enqueue(const Buffers &buffers) const;

  const Precision precision;
  int64_t scratchBytes = 0;
  /// How the constant weight is to be packed, if not as the call has it.
  std::optional<Packing> repacking;
  // These are set by `settle`.
  std::string name;
  Report report;

private:
  struct Task {
    std::function<void(const Buffers &)> enqueue;
    int64_t bytes;
    bool isSpecialized = false;
    std::shared_ptr<const CompiledKernel> kernel = nullptr;
  };
  struct Stage {
    std::vector<Task> preferred, otherwise = {};
  };

  Request requestFor(const Problem &problem, std::span<const Operands> calls,
                     int64_t workspaceBytes) const;
  void add(Task task);

  const Site *site;
  /// The end of the last temporary.
  int64_t usedBytes = 0;
  std::vector<Stage> stages;
  /// Where tasks go within `specialize`.
  std::vector<Task> *branch = nullptr;
  std::vector<Task> tasks;
  /// The last that ran some of the call, and the last that could not.
  const char *library = nullptr, *refusingLibrary = nullptr;
};

} // namespace nncc::cuda
