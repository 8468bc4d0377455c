#include "runtime/loader/Container.h"

#include "runtime/core/Checksum.h"
#include "runtime/loader/Plan.h"

#include <cstring>

namespace nncc {
namespace {

/// Counts the bytes of strings and vectors, once for each table that points to them.
struct Census {
  template <typename... Parts>
  void add(const Parts *...parts) {
    ((parts ? visit(*parts) : void()), ...);
  }

  template <typename T>
  void visit(const flatbuffers::Vector<T> &list) {
    using Element = std::remove_pointer_t<T>;
    bytes += list.size() * sizeof(Element);
    isAligned &= list.begin() == list.end() ||
                 reinterpret_cast<uintptr_t>(list.Data()) % alignof(Element) == 0;
  }
  template <typename T>
  void visit(const flatbuffers::Vector<flatbuffers::Offset<T>> &list) {
    for (const T *table : list)
      visit(*table);
  }
  void visit(const schema::Packing &x) {
    add(x.shape(), x.strides(), x.block_axes(), x.block_sizes());
  }
  void visit(const schema::Operand &x) { add(x.shape(), x.strides(), x.packing(), x.sizes()); }
  void visit(const schema::Attribute &x) { add(x.name(), x.integers(), x.floats(), x.sizes()); }
  void visit(const schema::Step &x) {
    add(x.name(), x.kernel(), x.inputs(), x.outputs(), x.attributes());
  }
  void visit(const schema::Loop &x) { add(x.lane_ends()); }
  void visit(const schema::Group &x) { add(x.axes(), x.scales()); }
  void visit(const schema::Symbol &x) { add(x.name()); }
  void visit(const schema::Control &x) { add(x.name()); }
  void visit(const schema::Tensor &x) { add(x.name(), x.shape(), x.sizes()); }
  void visit(const schema::Allocation &x) { add(x.name()); }
  void visit(const schema::Entry &x) {
    add(x.name(), x.inputs(), x.outputs(), x.steps(), x.allocations(), x.loops(), x.portions(),
        x.symbols(), x.sizes(), x.requirements(), x.controls(), x.groups());
  }
  void visit(const schema::Variable &x) { add(x.name(), x.place()); }
  void visit(const schema::Stage &x) { add(x.name()); }
  void visit(const schema::Property &x) { add(x.key(), x.value()); }
  void visit(const schema::Plan &x) {
    add(x.isa(), x.segments(), x.entries(), x.variables(), x.stages(), x.metadata());
  }

  size_t bytes = 0;
  /// The verifier checks only that a vector's length is.
  bool isAligned = true;
};

} // namespace

Container::Container(std::span<const std::byte> bytes) {
  constexpr size_t identifierEnd = 12;
  const auto *data = reinterpret_cast<const uint8_t *>(bytes.data());
  require(bytes.size() >= identifierEnd && schema::SizePrefixedPlanBufferHasIdentifier(data),
          "it is not an nncc plan; make one with 'nncc MODEL -o PLAN'");
  require(reinterpret_cast<uintptr_t>(data) % alignment == 0,
          "a plan in memory must be aligned to {} bytes", alignment);

  constexpr const char *remedy = "copy or compile it again";
  size_t headerBytes = size_t{flatbuffers::GetPrefixedSize(data)} + sizeof(uint32_t);
  require(headerBytes <= bytes.size(), "it is truncated; {}", remedy);
  require(headerBytes < FLATBUFFERS_MAX_BUFFER_SIZE, "it is damaged; {}", remedy);
  constexpr size_t deepest = 16, smallestTable = 8;
  flatbuffers::Verifier verifier(data, headerBytes, deepest, headerBytes / smallestTable);
  require(schema::VerifySizePrefixedPlanBuffer(verifier), "it is damaged; {}", remedy);
  root = schema::GetSizePrefixedPlan(data);
  require(root->format_version() >= 1 && root->format_version() <= formatVersion,
          "it has format version {}, and this runtime reads up to {}; upgrade the runtime",
          root->format_version(), formatVersion);

  // Tables that shared one long vector would unpack to far more than the file holds.
  Census census;
  census.add(root);
  require(census.isAligned && census.bytes <= headerBytes && root->weight_bytes() >= 0,
          "it is damaged; {}", remedy);

  std::array<uint64_t, 2> checksums{};
  size_t weightStart = alignUp(headerBytes), end = weightStart + root->weight_bytes();
  require(end + sizeof checksums <= bytes.size(), "it is truncated, at {} of {} bytes; {}",
          bytes.size(), end + sizeof checksums, remedy);
  require(end + sizeof checksums == bytes.size(), "it has extra bytes at its end; {}", remedy);
  std::memcpy(checksums.data(), data + end, sizeof checksums);
  require(checksums[0] == Checksum().add(bytes.first(weightStart)).value(),
          "its checksum is wrong; {}", remedy);
  weights = bytes.subspan(weightStart, root->weight_bytes());
  weightChecksum = checksums[1];
}

} // namespace nncc
