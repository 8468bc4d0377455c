#include "runtime/loader/Tasks.h"

#include "runtime/backends/cuda/Device.h"

#include <utility>

namespace nncc {

/// A copy of a step, with the numbers that vary written in.
struct Tasks::Sized {
  enum Change : uint8_t { None, Offsets, Shapes };

  explicit Sized(Step original) : step(std::move(original)) {
    for (const auto &[number, sizes] : step.operandSizes) {
      Layout &layout = step.operand(number);
      for (size_t axis = 0; axis < layout.rank(); ++axis) {
        fields.push_back({&layout.shape[axis], sizes[axis], Shapes});
        fields.push_back({&layout.strides[axis], sizes[layout.rank() + axis], Shapes});
      }
      fields.push_back({&layout.offset, sizes.back(), Offsets});
    }
    for (const auto &[name, sizes] : step.attributeSizes)
      for (size_t i = 0; i < sizes.size(); ++i)
        fields.push_back({&step.call.attributes.at(name).integers[i], sizes[i], Shapes});
  }

  void update(SizeValues &values) {
    for (const auto &[field, size, change] : fields)
      if (const int64_t value = values[size]; std::exchange(*field, value) != value)
        pending = std::max(pending, change);
  }

  struct Field {
    int64_t *address;
    uint32_t size;
    Change change;
  };
  Step step;
  std::vector<Field> fields;
  Executable::Choice choice;
  /// Since the step was last found sound.
  Change pending = Shapes;
};

struct Tasks::Scheduled {
  std::vector<Step> steps;
  std::vector<Executable::Choice> choices;
  std::vector<Task> tasks;
  Loop loop;
};

Tasks::Tasks(const Executable &executable, size_t number, cuda::Device *device)
    : executable(executable), entry(executable.plan.entries[number]),
      planned(executable.choices[number]), device(device), sized(entry.steps.size()),
      groups(entry.groups.size()) {
  for (size_t index = 0; index < entry.steps.size(); ++index) {
    const Step &step = entry.steps[index];
    if (step.varies() || step.group)
      sized[index] = std::make_unique<Sized>(step);
    tasks.push_back(sized[index] ? Task{index, &sized[index]->step, &sized[index]->choice}
                                 : Task{index, &step, &planned[index]});
  }
}

Tasks::Tasks(Tasks &&) noexcept = default;
Tasks::~Tasks() = default;

static void blaming(const Step &step, auto body) {
  try {
    body();
  } catch (const Error &error) {
    fail("node '{}': the model does not work at these sizes: {}", step.name, error.what());
  }
}

void Tasks::prepare(const Step &step, Implementation &implementation) const {
  if (device)
    Executable::prepareOn(*device, entry, step, implementation);
  implementation.prepare();
}

void Tasks::choose(Sized &own, size_t index, bool onlyMoved) const {
  verifyStep(executable.plan, entry, own.step);
  // A GPU's kernels are chosen for their operands' alignment too.
  if (onlyMoved && !device)
    return;
  // What is replaced may still be running.
  if (device)
    device->wait();
  if (own.step.call == entry.steps[index].call) {
    own.choice = planned[index];
    return;
  }
  own.choice = executable.chooseAgain(own.step, planned[index]);
  if (own.choice.implementation)
    prepare(own.step, *own.choice.implementation);
}

const Task &Tasks::step(size_t index, SizeValues &values) {
  if (Sized *own = sized[index].get())
    blaming(own->step, [&] {
      own->update(values);
      if (own->pending != Sized::None)
        choose(*own, index, own->pending == Sized::Offsets);
      own->pending = Sized::None;
    });
  return tasks[index];
}

bands::Group Tasks::describe(const schema::GroupT &group) const {
  bands::Group described{{}, group.rows, group.lanes};
  for (size_t number = 0; number < group.axes.size(); ++number) {
    const size_t index = group.first_step + number;
    const Step &step = sized[index]->step;
    blaming(step, [&] { verifyStep(executable.plan, entry, step); });
    bands::Layer &layer = described.layers.emplace_back(
        step.call, group.axes[number], group.scales[number], std::vector<std::optional<size_t>>(),
        step.outputs[0].space != schema::Space::Group);
    layer.call.outputs[0].offset = 0;
    if (planned[index].weight)
      layer.call.inputs[1].packing = planned[index].implementation->repacking;
    for (Place input : step.inputs)
      layer.producers.push_back(
          input.space == schema::Space::Group ? std::optional<size_t>(input.index) : std::nullopt);
  }
  return described;
}

Step Tasks::place(const schema::GroupT &group, bands::Step &band) const {
  const Step &layer = sized[group.first_step + band.layer]->step;
  Step step;
  step.name = layer.name;
  step.call = std::move(band.call);
  for (size_t k = 0; k < band.operands.size(); ++k) {
    const auto &[input, isInScratch, turnStride] = band.operands[k];
    const bool isInput = k < step.call.inputs.size();
    Layout &layout = isInput ? step.call.inputs[k] : step.call.outputs[0];
    Place place{schema::Space::Arena, 0};
    if (isInScratch) {
      layout.offset += group.scratch_offset / sizeOf(layout.type);
    } else if (input) {
      place = layer.inputs[*input];
      // As the plan has it, which is what is checked. The task may read a repacked copy.
      layout.packing = layer.call.inputs[*input].packing;
    } else {
      place = layer.outputs[0];
      layout.offset += layer.call.outputs[0].offset;
    }
    place.turnStride = turnStride;
    (isInput ? step.inputs : step.outputs).push_back(place);
  }
  step.scratchOffset = group.scratch_offset + band.scratchOffset;
  step.scratchBytes = band.scratchBytes;
  step.samples = layer.samples;
  step.turns = band.turns;
  return step;
}

void Tasks::schedule(const schema::GroupT &group, Scheduled &scheduled) const {
  const auto layers = std::span(planned).subspan(group.first_step, group.axes.size());
  Target target = layers[0].implementation->target;
  target.workers = std::max<int>(target.workers, group.lanes);
  auto usesOneDnn = [](const Executable::Choice &layer) {
    return layer.implementation->usesOneDnn;
  };
  target.oneDnn =
      std::ranges::any_of(layers, usesOneDnn) ? OneDnnUse::ForBytesOnAmx : OneDnnUse::Never;

  const bands::Group described = describe(group);
  if (device)
    device->wait();
  scheduled = {};
  blaming(entry.steps[group.first_step], [&] {
    bands::Schedule bands = bands::Schedule::within(described, target, group.scratch_bytes);
    for (std::vector<bands::Step> &lane : bands.lanes) {
      const int64_t first = std::ssize(scheduled.steps);
      for (bands::Step &band : lane) {
        Step &step = scheduled.steps.emplace_back(place(group, band));
        step.lane = scheduled.loop.lanes.size();
        verifyStep(executable.plan, entry, step);
        if (band.implementation)
          prepare(step, *band.implementation);
        const bool readsWeight = band.operands.size() > 2;
        scheduled.choices.push_back(
            {band.implementation, readsWeight ? layers[band.layer].weight : std::nullopt, {}});
        scheduled.tasks.push_back({group.first_step + band.layer, nullptr, nullptr});
        scheduled.loop.turns = std::max(scheduled.loop.turns, step.turns.end);
      }
      scheduled.loop.lanes.push_back({first, std::ssize(scheduled.steps)});
    }
    verifyLanes(scheduled.steps, scheduled.loop);
  });
  for (size_t i = 0; i < scheduled.tasks.size(); ++i)
    scheduled.tasks[i] = {scheduled.tasks[i].index, &scheduled.steps[i], &scheduled.choices[i]};
}

Tasks::Bands Tasks::group(size_t number, SizeValues &values) {
  const schema::GroupT &group = entry.groups[number];
  const auto layers = std::span(sized).subspan(group.first_step, group.axes.size());
  bool hasChanged = false;
  for (const std::unique_ptr<Sized> &layer : layers) {
    layer->update(values);
    hasChanged |= layer->pending != Sized::None;
  }
  if (hasChanged)
    schedule(group, groups[number]);
  for (const std::unique_ptr<Sized> &layer : layers)
    layer->pending = Sized::None;
  return {groups[number].tasks, groups[number].loop};
}

} // namespace nncc
