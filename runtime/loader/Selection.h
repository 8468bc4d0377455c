#pragma once

#include "runtime/loader/Plan.h"

namespace nncc {

/// A run would make the state longer than it can be.
struct ContextFull : Error {
  using Error::Error;
};

/// Of some of an entry point's inputs, by name.
using GivenShapes = std::map<std::string, Shape>;

/// Throws, with a suggestion and the list, unless `name` is one of `inputs`.
void requireKnownInput(const std::string &name, std::span<const TensorInfo> inputs);

/// The sizes of one run of an entry point. They start at their largest.
class RunSizes {
public:
  explicit RunSizes(const Entry &entry)
      : values(entry.table), samples(entry.batch), entry(&entry) {}
  /// An input that is not given follows the others where it can, and is otherwise at its largest.
  /// Throws unless the entry point takes these shapes.
  RunSizes(const Entry &entry, const GivenShapes &given, int64_t stateLength = 0);

  /// Of an input or an output. A size that depends on the run is at its most until `hasRun`. These
  /// throw if a size is out of its range.
  Shape shapeOf(const TensorInfo &tensor);
  int64_t sizeAlong(const TensorInfo &tensor, size_t axis);
  int64_t bytesOf(const TensorInfo &tensor);

  /// Throws unless the entry point's own requirements hold.
  void checkRequirements();
  /// Throws unless the requirement holds.
  void check(const schema::ControlT &requirement);
  /// Throws unless the value lies in the symbol's range.
  void assign(const schema::ControlT &control, int64_t value);

  SizeValues values;
  int64_t samples;
  bool hasRun = false;

private:
  /// Where a symbol, or the number of samples, was first seen.
  struct Source {
    const TensorInfo *input = nullptr;
    size_t axis = 0;
  };
  void takeSymbols(const TensorInfo &input, const Shape &shape, std::span<Source> sources);
  void requireShape(const TensorInfo &input, const Shape &shape, std::span<const Source> sources);

  const Entry *entry;
};

/// What one axis of an input or an output can be.
struct AxisInfo {
  AxisInfo(const Entry &entry, const TensorInfo &tensor, size_t axis);
  int64_t least, most;
  /// Empty if the size is fixed.
  std::string formula;
  bool dependsOnData = false;
};

/// The shape, with a range for each size that varies: "1..32x384".
std::string describeShapes(const Entry &entry, const TensorInfo &tensor);

/// The candidate that takes these shapes, with the fewest samples to spare. If there is none, it
/// throws with the shapes that they do take.
size_t selectEntry(std::span<const Entry> candidates, const GivenShapes &given);

} // namespace nncc
