#pragma once

#include "runtime/backends/Backend.h"
#include "runtime/core/MappedFile.h"
#include "runtime/schema/plan_generated.h"

namespace nncc {

inline constexpr uint32_t formatVersion = 1;
inline constexpr int maxThreads = 1024;

/// Where an operand's buffer is. Its layout's offset is from the start of that buffer.
struct Place {
  schema::Space space;
  uint32_t index;
  bool operator==(const Place &) const = default;
};

struct Step {
  std::string name;
  Call call;
  std::vector<Place> inputs, outputs;
  int64_t scratchOffset, scratchBytes;
};

struct TensorInfo {
  std::string name;
  ElementType type;
  Shape shape;
  int64_t bytes() const { return elementCount(shape) * sizeOf(type); }
};

struct Entry {
  std::string name;
  std::vector<TensorInfo> inputs, outputs;
  std::vector<Step> steps;
  std::vector<schema::AllocationT> allocations;
};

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

  uint32_t version;
  Backend backend;
  std::string isa;
  int threads;
  int64_t arenaBytes, weightBytes;
  std::vector<schema::Segment> segments;
  std::vector<Entry> entries;

private:
  void read(std::span<const std::byte> bytes);
  void read(const schema::PlanT &stored);

  std::optional<MappedFile> file;
  const std::byte *weights = nullptr;
};

/// Throws unless the step is a valid call that stays within its buffers and overlaps them only as
/// its kernel allows.
void verifyStep(const Plan &plan, const Entry &entry, const Step &step);

} // namespace nncc
