// Reads and checks what an entry point leaves to run time: its sizes, and the order of its steps.

#include "runtime/loader/Plan.h"

namespace nncc {

using schema::Action;

static void requireSizes(const Entry &entry, std::span<const uint32_t> sizes, size_t count) {
  require(sizes.size() == count &&
              std::ranges::all_of(sizes,
                                  [&](uint32_t size) { return size < entry.table.sizes.size(); }),
          "a list of sizes is malformed");
}

static void verifySizesOf(const Entry &entry, Step &step) {
  require(!step.varies() || !step.loop, "only a group can have bands that vary");
  for (const auto &[number, sizes] : step.operandSizes) {
    requireSizes(entry, sizes, 2 * step.operand(number).rank() + 1);
    require(!step.operand(number).packing, "a packed weight cannot vary");
  }
  for (const auto &[name, sizes] : step.attributeSizes)
    requireSizes(entry, sizes, step.call.integers(name).size());
}

static bool isSound(const schema::ControlT &control, const Plan &plan, const Entry &entry) {
  const size_t sizes = entry.table.sizes.size();
  switch (control.action) {
  case Action::RequireEqual:
  case Action::RequireAtMost:
    return control.value < sizes && control.other < sizes;
  case Action::Assign:
    return control.value < sizes;
  case Action::Read:
    return control.offset >= 0 && control.offset <= plan.arenaBytes - sizeOf(ElementType::I64);
  case Action::Jump:
    return control.value < sizes && control.other <= entry.controls.size() && control.offset >= 0 &&
           control.offset <= std::ssize(entry.steps);
  }
  return false;
}

static Growth readGrowth(const Plan &plan, const Entry &entry, const schema::GrowthT &stored) {
  const std::vector<schema::SymbolT> &symbols = entry.table.symbols;
  auto startsAt = [&](uint32_t symbol, int64_t least) {
    return symbol < symbols.size() && symbols[symbol].least == least;
  };
  require(plan.keepsState() && entry.batch == 1 && startsAt(stored.held, 0) &&
              stored.next < entry.table.sizes.size(),
          "its state's growth is malformed");
  const schema::Slices *slices = stored.slices.get();
  require(!slices || (startsAt(slices->tokens(), 1) && startsAt(slices->wanted(), 1) &&
                      startsAt(slices->fresh(), 1) && startsAt(slices->kept(), 0)),
          "its slices are malformed");
  return {stored.held, stored.next, stored.appends, slices ? std::optional(*slices) : std::nullopt};
}

static void readAll(const Plan &plan, Entry &entry, const schema::EntryT &stored) {
  entry.table = SizeTable(stored);
  for (const auto &control : stored.requirements)
    entry.requirements.push_back(*control);
  for (const auto &control : stored.controls)
    entry.controls.push_back(*control);

  require(entry.varies() || (entry.controls.empty() && entry.groups.empty()), "it has no sizes");
  require(!entry.varies() || (plan.version >= 2 && (plan.stateBytes == 0 || plan.keepsState())),
          "its sizes cannot vary in this kind of plan");
  require(entry.controls.empty() || entry.batch == 1, "it has both controls and a batch");
  for (const schema::ControlT &control : entry.controls)
    require(isSound(control, plan, entry), "a control is malformed");
  for (const schema::ControlT &requirement : entry.requirements)
    require(requirement.action <= Action::RequireAtMost && isSound(requirement, plan, entry),
            "a requirement is malformed");

  if (stored.growth)
    entry.growth = readGrowth(plan, entry, *stored.growth);

  for (const auto *tensors : {&entry.inputs, &entry.outputs})
    for (const TensorInfo &tensor : *tensors)
      if (!tensor.sizes.empty())
        requireSizes(entry, tensor.sizes, tensor.shape.size());
  for (const TensorInfo &input : entry.inputs)
    for (uint32_t size : input.sizes)
      require(!entry.table.dependsOnRun[size], "the shape of '{}' depends on the run", input.name);
  for (Step &step : entry.steps)
    verifySizesOf(entry, step);
}

void readSizes(const Plan &plan, Entry &entry, const schema::EntryT &stored) {
  try {
    readAll(plan, entry, stored);
  } catch (const Error &error) {
    fail("the entry point '{}' is invalid: {}", entry.name, error.what());
  }
}

} // namespace nncc
