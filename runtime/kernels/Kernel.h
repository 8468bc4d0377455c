#pragma once

#include "runtime/kernels/Reach.h"

namespace nncc {

/// The kind of work that bounds a call's speed. A cost model has a rate for each.
enum class Work : uint8_t {
  Elements,
  Copy,
  FloatProducts,
  ByteProducts,
  DepthwiseProducts,
  WinogradProducts,
};

/// What a well-formed call produces and needs. It reads all its inputs and writes all its outputs.
struct Contract {
  struct Result {
    ElementType type;
    Shape shape;
  };
  std::vector<Result> results;
  /// Inputs whose storage the first output may take over, if it is arranged like them.
  std::vector<size_t> overwritable = {};
  /// The reference kernel's. A backend's own kernel may ask for another amount.
  int64_t scratchBytes = 0;
  Work work = Work::Elements;
  /// The multiplications behind its sums of products.
  double products = 0;
  /// Whether fast kernels rearrange its inputs on every call, so that reading one again is dear.
  bool rearrangesInputs = false;
};

/// A name as plans spell it, and the first format version that has it.
struct Word {
  constexpr Word(const char *text, uint32_t since = 1) : text(text), since(since) {}
  const char *text;
  uint32_t since;
};

/// The definition of one operation, which the dialects, the planner and the loader all consult.
struct Kernel {
  const char *name;
  size_t minInputs, maxInputs;
  /// All that a step may have. A loader that ignored another would compute something else.
  std::initializer_list<Word> attributes;
  /// Validates inputs and attributes, or throws. Of the outputs it may read only the first one's
  /// type, so it also serves as the shape rule.
  Contract (*check)(const Call &);
  /// The plain version, for any strides. It is the oracle for every faster one. Only a map's takes
  /// 16-bit floats; `selectImplementation` widens them for the others.
  void (*reference)(const Call &, const Buffers &);
  /// How results along an axis depend on the inputs. Without it, a call is never cut into parts.
  Reaches (*reach)(const Call &, size_t axis) = nullptr;
  /// Fits the attributes to the part that gives `results` from only `sources` of the first input.
  void (*narrowAttributes)(Call &, size_t axis, Range results, Range sources) = nullptr;
  /// Whether the second input may be packed.
  bool takesPackedWeight = false;
  /// Whether its result may be a slice of a larger tensor. Any other kernel's is dense.
  bool writesSlices = false;
  /// Whether parts of equal size and reach may still differ in their attributes.
  bool hasUnevenParts = false;
  /// The first format version that has it.
  uint32_t since = 1;
};

inline constexpr size_t anyInputCount = -1;

std::span<const Kernel *const> allKernels();
/// Throws if there is none.
const Kernel &findKernel(std::string_view name);

/// The lowest format version that can express a call. Throws, naming it, if the call has an
/// attribute that its kernel does not list.
uint32_t formatVersionFor(const Call &call);

/// Runs the kernel's `check` on a call whose outputs need not have shapes yet.
Contract inferResults(const Call &call);
/// Checks a complete call. The contract lists only the inputs that its output can in fact
/// overwrite.
Contract verify(const Call &call);

void requireType(const Layout &operand, ElementType type, const char *role);
void requireShape(const Layout &operand, Dims shape, const char *role);

namespace kernels {
#define KERNEL(name) extern const Kernel name;
#include "runtime/kernels/Kernels.def"
} // namespace kernels

} // namespace nncc
