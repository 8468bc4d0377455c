#include "runtime/loader/Selection.h"

#include "runtime/core/Suggest.h"

namespace nncc {

void requireKnownInput(const std::string &name, std::span<const TensorInfo> inputs) {
  std::vector<std::string> names;
  std::string list;
  for (const TensorInfo &input : inputs) {
    if (names.emplace_back(input.name) == name)
      return;
    list += text("\n  {}: {} {}", input.name, nameOf(input.type), formatShape(input.shape));
  }
  std::string hint = suggestName(name, names);
  fail("the plan has no input '{}'{} inputs are:{}", name, hint.empty() ? "; its" : hint + " Its",
       list);
}

int64_t samplesFor(const Entry &entry, const GivenShapes &given) {
  for (const TensorInfo &input : entry.inputs)
    if (input.hasSamples && given.contains(input.name) && !given.at(input.name).empty())
      if (int64_t samples = given.at(input.name)[0]; samples >= 1 && samples <= entry.batch)
        return samples;
  return entry.batch;
}

/// The first input whose given shape the entry point does not take.
static const TensorInfo *findMismatch(const Entry &entry, const GivenShapes &given) {
  for (const TensorInfo &input : entry.inputs)
    if (given.contains(input.name) &&
        given.at(input.name) != input.narrowed(samplesFor(entry, given), entry.batch).shape)
      return &input;
  return nullptr;
}

size_t selectEntry(std::span<const Entry> candidates, const GivenShapes &given) {
  std::optional<size_t> best;
  std::string problems, blamed;
  for (size_t index = 0; index < candidates.size(); ++index) {
    const Entry &entry = candidates[index];
    const TensorInfo *mismatch = findMismatch(entry, given);
    if (!mismatch && samplesFor(entry, given) == entry.batch)
      return index;
    if (!mismatch) {
      best = best && candidates[*best].batch <= entry.batch ? best : index;
      continue;
    }
    problems += mismatch->name == blamed
                    ? ", or "
                    : text("{}the input '{}' has shape {}, but the plan takes ",
                           problems.empty() ? "" : "; ", mismatch->name,
                           formatShape(given.at(mismatch->name)));
    problems += formatShape(mismatch->shape) + (mismatch->hasSamples ? " or a smaller batch" : "");
    blamed = mismatch->name;
  }
  if (!best)
    fail("{}; reshape the data, or compile with that --shape", problems);
  return *best;
}

} // namespace nncc
