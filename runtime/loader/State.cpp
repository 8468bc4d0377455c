#include "runtime/loader/State.h"

#include "runtime/backends/cuda/Device.h"
#include "runtime/core/Checksum.h"
#include "runtime/loader/Selection.h"

#include <cstring>

namespace nncc {
namespace {

/// What comes before the variables' bytes in a saved state.
struct Header {
  static constexpr std::array<char, 8> mark = {'N', 'N', 'C', 'C', 'S', 'T', 'A', '1'};

  std::array<char, 8> kind;
  uint64_t fingerprint, checksum;
  int64_t length;
};

} // namespace

State::State(const Plan &plan, std::byte *arena, cuda::Device *device)
    : plan(plan), arena(arena), device(device) {
  if (plan.keepsState())
    reset();
}

void State::requireState() const {
  require(plan.keepsState(), "the plan keeps no state; compile it with --state or --context");
}

void State::requireRoom(int64_t added) const {
  const Entry &entry = plan.entries[0];
  const schema::SymbolT &start = entry.table.symbols[entry.growth->held];
  if (entry.runsInSlices() && held + added > plan.stateCapacity())
    throw ContextFull(
        text("the context is full: it holds {} of {} tokens, and has no room for {} more; "
             "rewind or reset the state, or compile with a larger --context",
             held, plan.stateCapacity(), added));
  if (held > start.most && !entry.runsInSlices())
    throw ContextFull(text("the state is full: its length is {}, and the plan takes '{}' up to {}; "
                           "rewind or reset the state, or compile with a wider --dim",
                           held, start.name, start.most));
}

void State::setLength(int64_t length) {
  require(length >= 0 && length <= plan.stateCapacity(), "the state cannot have length {}", length);
  held = length;
}

void State::forEachRun(int64_t length,
                       const std::function<void(std::span<std::byte>)> &visitor) const {
  for (const Variable &variable : plan.variables) {
    const int64_t runs = elementCount(Dims(variable.shape).first(variable.growingAxis.value_or(0)));
    if (variable.bytes() == 0)
      continue;
    const int64_t pitch = variable.bytes() / runs,
                  filled = variable.growingAxis ? pitch / plan.stateCapacity() * length : pitch;
    for (int64_t run = 0; run < runs && filled > 0; ++run)
      visitor({arena + variable.offset + run * pitch, static_cast<size_t>(filled)});
  }
}

void State::copy(std::byte *to, const std::byte *from, size_t bytes) const {
  if (!device) {
    std::memcpy(to, from, bytes);
    return;
  }
  device->copy(to, from, bytes);
  device->wait();
}

void State::reset() {
  requireState();
  static constexpr std::array<std::byte, 4096> zeros{};
  forEachRun(/*length=*/0, [&](std::span<std::byte> run) {
    forEachPart({0, std::ssize(run)}, zeros.size(),
                [&](Range part) { copy(&run[part.begin], zeros.data(), part.size()); });
  });
  held = 0;
}

void State::rewind(int64_t length) {
  requireState();
  require(length >= 0 && length <= held, "cannot rewind to {}, since the state's length is {}",
          length, held);
  if (length == 0)
    return reset();
  require(
      length == held || plan.entries[0].growth->appends,
      "runs overwrite this model's state, so it cannot be rewound; save it and restore it instead");
  held = length;
}

int64_t State::savedBytesAt(int64_t length) const {
  requireState();
  int64_t bytes = sizeof(Header);
  forEachRun(length, [&](std::span<std::byte> run) { bytes += std::ssize(run); });
  return bytes;
}

/// It leaves out the capacity, so that a state can move to a plan with a longer context.
uint64_t State::fingerprint() const {
  Checksum checksum;
  checksum.add(std::as_bytes(std::span(&plan.sourceChecksum, 1)));
  for (const Variable &variable : plan.variables) {
    Shape shape = variable.shape;
    if (variable.growingAxis)
      shape[*variable.growingAxis] = 0;
    const std::string described =
        text("{} {} {};", variable.name, nameOf(variable.type), formatShape(shape));
    checksum.add(std::as_bytes(std::span(described)));
  }
  return checksum.value();
}

void State::save(std::span<std::byte> to) const {
  require(std::ssize(to) == savedBytes(), "the state takes {} bytes, got {}", savedBytes(),
          to.size());
  std::byte *next = to.data() + sizeof(Header);
  forEachRun(held, [&](std::span<std::byte> run) {
    copy(std::exchange(next, next + run.size()), run.data(), run.size());
  });
  const Header header{Header::mark, fingerprint(),
                      Checksum().add(to.subspan(sizeof(Header))).value(), held};
  std::memcpy(to.data(), &header, sizeof header);
}

void State::restore(std::span<const std::byte> from) {
  requireState();
  Header header{};
  if (from.size() >= sizeof header)
    std::memcpy(&header, from.data(), sizeof header);
  require(header.kind == Header::mark, "these bytes are not a saved state");
  require(header.fingerprint == fingerprint(),
          "the state was saved with another model or another --state-type");
  require(header.length <= plan.stateCapacity(),
          "the saved state has length {}, but the plan has room for {}", header.length,
          plan.stateCapacity());
  require(header.length >= 0 && std::ssize(from) == savedBytesAt(header.length) &&
              header.checksum == Checksum().add(from.subspan(sizeof header)).value(),
          "the saved state is truncated or damaged");

  const std::byte *next = from.data() + sizeof header;
  forEachRun(header.length, [&](std::span<std::byte> run) {
    copy(run.data(), std::exchange(next, next + run.size()), run.size());
  });
  held = header.length;
}

} // namespace nncc
