#pragma once

#include "runtime/bands/Schedule.h"
#include "runtime/loader/Executable.h"

namespace nncc {

/// A step at the sizes of a run, and how to run it.
struct Task {
  /// Of the plan's step that it is, or is a band of.
  size_t index;
  const Step *step;
  const Executable::Choice *choice;
};

/// An instance's tasks for one entry point. A step whose sizes vary is checked, and has its kernel
/// chosen, whenever they have changed; the others are the executable's own.
class Tasks {
public:
  /// `device` is null unless the plan is for cuda.
  Tasks(const Executable &executable, size_t entry, cuda::Device *device);
  Tasks(Tasks &&) noexcept;
  ~Tasks();

  /// Some tasks, and the lanes that they run in.
  struct Bands {
    std::span<const Task> tasks;
    const Loop &loop;
  };

  Bands loop(size_t number) const { return {tasks, entry.loops[number]}; }
  // These throw if a step is invalid at the present sizes.
  const Task &step(size_t index, SizeValues &values);
  Bands group(size_t number, SizeValues &values);

private:
  struct Sized;
  struct Scheduled;

  void choose(Sized &sized, size_t index, bool onlyMoved) const;
  void prepare(const Step &step, Implementation &implementation) const;
  bands::Group describe(const schema::GroupT &group) const;
  Step place(const schema::GroupT &group, bands::Step &band) const;
  void schedule(const schema::GroupT &group, Scheduled &scheduled) const;

  const Executable &executable;
  const Entry &entry;
  const std::vector<Executable::Choice> &planned;
  cuda::Device *device;
  std::vector<Task> tasks;
  /// Null for a step that neither varies nor lies in a group.
  std::vector<std::unique_ptr<Sized>> sized;
  std::vector<Scheduled> groups;
};

} // namespace nncc
