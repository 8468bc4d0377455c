#pragma once

#include "passes/memory/search/SequenceEditor.h"

namespace nncc::memory {

/// Random edits of a sequence, aimed at the places where it is over a budget.
class Moves {
public:
  Moves(const Schedule &schedule, const StepGraph &graph, Sequence &sequence, Random &random);

  /// Makes one move and leaves it uncommitted, or returns false having changed nothing.
  bool propose(int64_t budget);

private:
  Run pickRun(int64_t budget);
  bool relieve(Run run);
  bool evict(int buffer, Sequence::Hold hold, Time time);
  bool shorten(int buffer, Sequence::Hold hold, Time time);
  bool nudge(Run run);
  bool removeRepeat();
  Time wander(Time time, bool isLater);

  const Schedule &schedule;
  Sequence &sequence;
  SequenceEditor editor;
  Random &random;
  /// Buffers to draw from, the large ones many times over.
  std::vector<int> tickets;
};

} // namespace nncc::memory
