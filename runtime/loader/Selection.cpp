#include "runtime/loader/Selection.h"

#include "runtime/core/Suggest.h"

namespace nncc {

void requireKnownInput(const std::string &name, std::span<const TensorInfo> inputs) {
  std::vector<std::string> names;
  std::string list;
  for (const TensorInfo &input : inputs) {
    if (input.name == name)
      return;
    names.push_back(input.name);
    list += text("\n  {}: {} {}", input.name, nameOf(input.type), formatShape(input.shape));
  }
  std::string hint = suggestName(name, names);
  fail("the plan has no input '{}'{} inputs are:{}", name, hint.empty() ? "; its" : hint + " Its",
       list);
}

int64_t samplesFor(const Entry &entry, const GivenShapes &given) {
  for (const TensorInfo &input : entry.inputs) {
    auto shape = given.find(input.name);
    if (!input.hasSamples || shape == given.end() || shape->second.empty())
      continue;
    if (int64_t samples = shape->second[0]; samples >= 1 && samples <= entry.batch)
      return samples;
  }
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

/// What each candidate wanted instead. Those that differ in the same input share a sentence.
static std::string describeMismatches(std::span<const Entry> candidates, const GivenShapes &given) {
  std::string problems, blamed;
  for (const Entry &entry : candidates) {
    const TensorInfo &input = *findMismatch(entry, given);
    if (input.name == blamed)
      problems += ", or ";
    else
      problems += text("{}the input '{}' has shape {}, but the plan takes ",
                       problems.empty() ? "" : "; ", input.name, formatShape(given.at(input.name)));
    problems += formatShape(input.shape) + (input.hasSamples ? " or a smaller batch" : "");
    blamed = input.name;
  }
  return problems;
}

size_t selectEntry(std::span<const Entry> candidates, const GivenShapes &given) {
  std::optional<size_t> best;
  for (size_t index = 0; index < candidates.size(); ++index) {
    const Entry &entry = candidates[index];
    if (findMismatch(entry, given))
      continue;
    if (samplesFor(entry, given) == entry.batch)
      return index;
    if (!best || entry.batch < candidates[*best].batch)
      best = index;
  }
  if (!best)
    fail("{}; reshape the data, or compile with that --shape",
         describeMismatches(candidates, given));
  return *best;
}

} // namespace nncc
