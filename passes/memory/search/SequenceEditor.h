#pragma once

#include "passes/memory/search/Sequence.h"

namespace nncc::memory {

/// Edits of a sequence that keep it valid, and leave no repeat whose results go unread. One that
/// returns false has changed nothing.
class SequenceEditor {
public:
  /// How far back a recomputation goes. It reads older instances of whatever it does not write.
  struct Reach {
    /// At most `maxChain`.
    int maxSteps;
    /// Smaller buffers are not worth writing again.
    int64_t leastSize;
    /// Nor are those still in use after this time.
    Time lastUse;
    /// Whether each new run replaces the next run of its step.
    bool replacesNext;
  };

  static constexpr int maxChain = 512;

  SequenceEditor(const Schedule &schedule, const StepGraph &graph, Sequence &sequence);

  /// Writes `buffer` again directly before `time`, after the steps that lead to it from live
  /// values.
  bool recompute(int buffer, Time time, const Reach &reach);

  /// Erases a run of a step that has others, along with the runs that only fed it.
  bool remove(Run run);

  /// Moves a run to directly before `time`, along with the few that it would otherwise overtake:
  /// those that feed it, or that it feeds.
  bool shift(Run run, Time time);

private:
  bool canRepeat(int step, Time time) const;
  bool canErase(Run run) const;
  bool isUnread(Run run) const;
  void suspectRunBefore(int step, Time time);
  void eraseAndSuspectFeeders(Run run);
  void eraseUnreadSuspects();
  bool gatherGroup(Run run, Time time);
  bool wouldSpoil(Time time) const;

  const Schedule &schedule;
  const StepGraph &graph;
  Sequence &sequence;
  /// The step that writes each buffer.
  std::vector<int> writers;
  // Working storage, kept to save allocations.
  std::vector<int> steps, frontier;
  std::vector<Run> group, suspects;
};

} // namespace nncc::memory
