#include "passes/memory/search/Profile.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>

namespace nncc::memory {

using Effect = StepGraph::Effect;

static constexpr Effect noRuns = {.during = std::numeric_limits<int64_t>::min() / 2, .after = 0};

static Effect join(Effect first, Effect second) {
  return {.during = std::max(first.during, first.after + second.during),
          .after = first.after + second.after};
}

Profile::Profile(int length)
    : buckets(length / runsPerBucket + 2), firstLeaf(std::bit_ceil(buckets.size())) {
  tree.assign(2 * firstLeaf, noRuns);
}

void Profile::markStale(int bucket) {
  if (staleBuckets.empty() || staleBuckets.back() != bucket)
    staleBuckets.push_back(bucket);
}

void Profile::insert(Run run) {
  std::vector<Entry> &bucket = buckets[run.time / bucketSpan];
  bucket.insert(std::ranges::find_if(bucket, [&](Entry &e) { return e.run.time > run.time; }),
                {run, noRuns});
}

void Profile::erase(Run run) {
  std::vector<Entry> &bucket = buckets[run.time / bucketSpan];
  bucket.erase(std::ranges::find(bucket, run, &Entry::run));
  markStale(run.time / bucketSpan);
}

void Profile::setEffect(Run run, Effect effect) {
  std::vector<Entry> &bucket = buckets[run.time / bucketSpan];
  if (auto entry = std::ranges::find(bucket, run, &Entry::run); entry != bucket.end()) {
    entry->effect = effect;
    markStale(run.time / bucketSpan);
  }
}

void Profile::settle() {
  std::ranges::sort(staleBuckets);
  staleBuckets.erase(std::ranges::unique(staleBuckets).begin(), staleBuckets.end());
  for (size_t i = 0; i < staleBuckets.size(); ++i) {
    Effect total = noRuns;
    for (const Entry &entry : buckets[staleBuckets[i]])
      total = join(total, entry.effect);
    int node = firstLeaf + staleBuckets[i];
    tree[node] = total;
    // The ancestors shared with the next stale bucket are left to it.
    int next = i + 1 < staleBuckets.size() ? firstLeaf + staleBuckets[i + 1] : 0;
    for (node /= 2, next /= 2; node != next; node /= 2, next /= 2)
      tree[node] = join(tree[2 * node], tree[2 * node + 1]);
  }
  staleBuckets.clear();
}

void Profile::subtractExcess(int node, int64_t room, int64_t &allowance) const {
  if (tree[node].during <= room || allowance < 0)
    return;
  if (node < firstLeaf) {
    subtractExcess(2 * node, room, allowance);
    subtractExcess(2 * node + 1, room - tree[2 * node].after, allowance);
    return;
  }
  for (const Entry &entry : buckets[node - firstLeaf]) {
    allowance -= std::max<int64_t>(entry.effect.during - room, 0);
    room -= entry.effect.after;
  }
}

int64_t Profile::excess(int64_t budget, int64_t limit) const {
  int64_t allowance = limit;
  subtractExcess(1, budget, allowance);
  return limit - allowance;
}

Run Profile::randomRunOver(int64_t budget, Random &random) const {
  int64_t room = budget;
  int node = 1;
  while (node < firstLeaf) {
    node *= 2;
    int64_t laterRoom = room - tree[node].after;
    if (tree[node].during <= room || (tree[node + 1].during > laterRoom && random.oneIn(2))) {
      room = laterRoom;
      ++node;
    }
  }
  Run chosen{};
  int count = 0;
  for (const Entry &entry : buckets[node - firstLeaf]) {
    if (entry.effect.during > room && random.oneIn(++count))
      chosen = entry.run;
    room -= entry.effect.after;
  }
  return chosen;
}

Run Profile::randomRun(Random &random) const {
  while (true)
    if (const std::vector<Entry> &bucket = random.pick(buckets); !bucket.empty())
      return random.pick(bucket).run;
}

Time Profile::before(Time time) const {
  for (int bucket = time / bucketSpan; bucket >= 0; --bucket)
    for (const Entry &entry : std::views::reverse(buckets[bucket]))
      if (entry.run.time < time)
        return entry.run.time;
  return 0;
}

Time Profile::after(Time time) const {
  for (int bucket = time / bucketSpan; bucket < std::ssize(buckets); ++bucket)
    for (const Entry &entry : buckets[bucket])
      if (entry.run.time > time)
        return entry.run.time;
  return end();
}

std::vector<Run> Profile::runs() const {
  std::vector<Run> runs;
  for (const Entry &entry : std::views::join(buckets))
    runs.push_back(entry.run);
  return runs;
}

bool Profile::isCrowdedAt(Time time) const {
  constexpr Time leastGap = 1 << 20;
  return std::ssize(buckets[time / bucketSpan]) > 8 * runsPerBucket ||
         std::min(time - before(time), after(time) - time) < leastGap;
}

} // namespace nncc::memory
