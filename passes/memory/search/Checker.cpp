#include "passes/memory/search/Checker.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <ranges>

namespace nncc::memory {

std::optional<std::string> findPackingFault(std::span<const Buffer> buffers,
                                            const Packing &packing) {
  const std::vector<int64_t> &offsets = packing.offsets;
  if (offsets.size() != buffers.size())
    return text("there are {} offsets for {} buffers", offsets.size(), buffers.size());

  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer &a = buffers[i];
    int64_t size = a.lower < a.upper ? a.size : 0;
    if (size < 0 || offsets[i] < 0 || offsets[i] > packing.bytes ||
        size > packing.bytes - offsets[i])
      return text("buffer {}, of {} bytes at offset {}, lies outside the {} bytes packed", i,
                  a.size, offsets[i], packing.bytes);

    for (size_t j = 0; j < i; ++j) {
      const Buffer &b = buffers[j];
      int64_t time = std::max(a.lower, b.lower);
      if (time >= std::min(a.upper, b.upper))
        continue;
      int64_t byte = std::max(offsets[i], offsets[j]);
      if (byte < std::min(offsets[i] + a.size, offsets[j] + b.size))
        return text("buffers {} and {} both hold byte {} at time {}", j, i, byte, time);
    }
  }
  return std::nullopt;
}

std::optional<std::string> findOrderFault(const Schedule &schedule, std::span<const int> order) {
  if (order.size() != schedule.steps.size())
    return text("the order has {} steps, not {}", order.size(), schedule.steps.size());

  std::vector<bool> ran(schedule.steps.size());
  std::vector<bool> written(schedule.sizes.size());
  for (int step : order) {
    if (step < 0 || step >= std::ssize(ran))
      return text("there is no step {}", step);
    if (ran[step])
      return text("step {} runs twice", step);
    ran[step] = true;
    for (int buffer : schedule.steps[step].reads)
      if (!written.at(buffer))
        return text("step {} reads buffer {} before it is written", step, buffer);
    for (int buffer : schedule.steps[step].writes) {
      if (written.at(buffer))
        return text("step {} writes buffer {} a second time", step, buffer);
      written[buffer] = true;
    }
  }
  return std::nullopt;
}

std::optional<std::string> findSequenceFault(const Schedule &schedule,
                                             std::span<const int> sequence) {
  std::vector<bool> ran(schedule.steps.size());
  std::vector<bool> written(schedule.sizes.size());
  for (int step : sequence) {
    if (step < 0 || step >= std::ssize(ran))
      return text("there is no step {}", step);
    if (ran[step] && !schedule.steps[step].isRepeatable)
      return text("step {} runs twice", step);
    for (int spoiler : schedule.steps[step].spoilers)
      if (ran.at(spoiler))
        return text("step {} runs after step {}, which changes what it reads", step, spoiler);
    ran[step] = true;
    for (int buffer : schedule.steps[step].reads)
      if (!written.at(buffer))
        return text("step {} reads buffer {} before it is written", step, buffer);
    for (int buffer : schedule.steps[step].writes)
      written.at(buffer) = true;
  }
  if (auto missing = std::find(ran.begin(), ran.end(), false); missing != ran.end())
    return text("step {} never runs", missing - ran.begin());
  return std::nullopt;
}

int64_t sequencePeak(const Schedule &schedule, std::span<const int> sequence) {
  // Seen from the end, a buffer comes to life at a read and dies at a write.
  std::vector<bool> isLive(schedule.sizes.size());
  int64_t live = 0;
  auto setLive = [&](const std::vector<int> &buffers, bool value) {
    for (int buffer : buffers)
      if (isLive[buffer] != value) {
        isLive[buffer] = value;
        live += value ? schedule.sizes[buffer] : -schedule.sizes[buffer];
      }
  };
  int64_t peak = 0;
  for (int index : std::views::reverse(sequence)) {
    const Step &step = schedule.steps[index];
    bool isInPlace = std::ranges::any_of(step.mayOverwrite, [&](int b) { return !isLive[b]; });
    setLive(step.reads, true);
    setLive(step.writes, true);
    peak = std::max(peak, live + step.scratch - (isInPlace ? schedule.sizes[step.writes[0]] : 0));
    setLive(step.writes, false);
  }
  return peak;
}

} // namespace nncc::memory
