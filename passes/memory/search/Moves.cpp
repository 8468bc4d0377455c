#include "passes/memory/search/Moves.h"

#include <algorithm>
#include <numeric>

namespace nncc::memory {

Moves::Moves(const Schedule &schedule, const StepGraph &graph, Sequence &sequence, Random &random)
    : schedule(schedule), sequence(sequence), editor(schedule, graph, sequence), random(random) {
  const std::vector<int64_t> &sizes = schedule.sizes;
  int64_t bytesPerTicket =
      std::reduce(sizes.begin(), sizes.end()) / (8 * std::ssize(sizes) + 1) + 1;
  for (int buffer = 0; buffer < std::ssize(sizes); ++buffer)
    tickets.insert(tickets.end(), (sizes[buffer] + bytesPerTicket - 1) / bytesPerTicket, buffer);
}

Run Moves::pickRun(int64_t budget) {
  const Profile &memory = sequence.memory();
  return memory.peak() > budget ? memory.randomRunOver(budget, random) : memory.randomRun(random);
}

/// The time of a run that is a few places from `time`.
Time Moves::wander(Time time, bool isLater) {
  const Profile &order = sequence.order();
  for (int places = 1 + random.below(1 << random.below(4)); places > 0; --places)
    time = isLater ? order.after(time) : std::max(order.before(time), order.after(0));
  return time;
}

bool Moves::nudge(Run run) {
  bool isLater = random.oneIn(2);
  return editor.shift(run, wander(isLater ? sequence.order().after(run.time) : run.time, isLater));
}

/// Drops a buffer that is held across `time`, and writes it again for its next reader.
bool Moves::evict(int buffer, Sequence::Hold hold, Time time) {
  Time place = hold.to.time;
  if (random.oneIn(3))
    place = std::max(wander(place, false), sequence.order().after(time));
  int longest = random.oneIn(4) ? SequenceEditor::maxChain : 16;
  return editor.recompute(
      buffer, place,
      {.maxSteps = random.oneIn(2) ? longest : 1 + random.below(1 << random.below(5)),
       .leastSize = random.oneIn(8) ? 0 : schedule.sizes[buffer] >> random.below(8),
       .lastUse = random.oneIn(2) ? time : place - 1,
       .replacesNext = random.oneIn(3)});
}

/// Moves the write of a buffer that is held across `time` to after it, or a read to before it.
bool Moves::shorten(int buffer, Sequence::Hold hold, Time time) {
  const Profile &order = sequence.order();
  if (random.oneIn(2))
    return editor.shift(hold.to, random.oneIn(2) ? order.after(hold.from.time) : time);
  Run write = *sequence.runBefore(sequence.accessesOf(buffer)[0].run.step, time + 1);
  return editor.shift(write, random.oneIn(2) ? hold.to.time : order.after(time));
}

/// Tries to take one buffer out of those live during `run`.
bool Moves::relieve(Run run) {
  constexpr int maxDraws = 48;
  for (int draw = 0; draw < maxDraws && !tickets.empty(); ++draw) {
    int buffer = random.pick(tickets);
    if (std::optional<Sequence::Hold> hold = sequence.holdAfter(buffer, run.time))
      return (!random.oneIn(4) && evict(buffer, *hold, run.time)) ||
             shorten(buffer, *hold, run.time);
  }
  return false;
}

bool Moves::removeRepeat() {
  constexpr int maxDraws = 8;
  for (int draw = 0; draw < maxDraws; ++draw)
    if (editor.remove(sequence.order().randomRun(random)))
      return true;
  return false;
}

bool Moves::propose(int64_t budget) {
  int kind = random.below(8);
  bool hasMoved = kind < 3   ? removeRepeat()
                  : kind < 4 ? nudge(pickRun(budget))
                             : relieve(pickRun(budget));
  // An exchange, such as one checkpoint for another, often pays where neither half does.
  if (hasMoved && random.oneIn(kind < 3 ? 2 : 8) && sequence.memory().peak() > budget)
    relieve(pickRun(budget));
  return hasMoved;
}

} // namespace nncc::memory
