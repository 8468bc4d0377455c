#pragma once

#include "passes/memory/search/Profile.h"

#include <optional>

namespace nncc::memory {

/// Runs of a schedule's steps, with their cost and memory kept up to date under edits that can be
/// undone. It is for the editor to respect dependences.
class Sequence {
public:
  struct Access {
    Run run;
    bool isWrite;
  };

  /// A stretch of time over which a buffer is held: from its write or a read, to the next read.
  struct Hold {
    Run from, to;
  };

  Sequence(const Schedule &schedule, const StepGraph &graph, std::span<const int> steps);

  void assign(std::span<const int> steps);
  std::vector<int> steps() const;
  int length() const { return runCount; }
  int64_t cost() const { return totalCost; }

  /// The order of the runs. Its bytes are out of date after an edit.
  const Profile &order() const { return profile; }
  const Profile &memory();

  /// Ascending.
  std::span<const Time> timesOf(int step) const { return times[step]; }
  /// The last run of `step` before `time`.
  std::optional<Run> runBefore(int step, Time time) const;
  /// The first run of `step` after `time`.
  std::optional<Run> runAfter(int step, Time time) const;

  /// In order of time. Empty for a buffer of size 0.
  std::span<const Access> accessesOf(int buffer) const { return accesses[buffer]; }
  /// The index in `accessesOf(buffer)` of the first access after `time`.
  int accessAfter(int buffer, Time time) const;
  /// What keeps `buffer` live just after `time`, if anything does.
  std::optional<Hold> holdAfter(int buffer, Time time) const;

  /// Runs `steps`, one after another, directly before `time`.
  void insertBefore(Time time, std::span<const int> steps);
  void erase(Run run);
  /// Keeps the edits. It may give every run a new time.
  void commit();
  /// Undoes the edits since the last commit.
  void rollBack();

private:
  struct Edit {
    Run run;
    bool isInsertion;
  };

  void apply(Edit edit);
  void applyToBuffer(Edit edit, int buffer, bool isWrite);
  StepGraph::Effect effect(Run run) const;

  const Schedule &schedule;
  const StepGraph &graph;
  Profile profile{0};
  std::vector<std::vector<Time>> times;
  std::vector<std::vector<Access>> accesses;
  int runCount = 0;
  int64_t totalCost = 0;
  std::vector<Edit> edits;
  /// Runs whose effect the profile has yet to learn.
  std::vector<Run> staleRuns;
};

} // namespace nncc::memory
