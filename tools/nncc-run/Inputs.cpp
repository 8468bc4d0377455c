#include "tools/nncc-run/Inputs.h"

#include "runtime/io/NumPy.h"
#include "tools/common/Report.h"
#include "tools/common/Tool.h"

#include <random>

namespace nncc {

using Given = std::map<std::string, io::Array>;

static void requireKnown(const std::string &name, const std::vector<TensorInfo> &known) {
  if (std::ranges::count(known, name, &TensorInfo::name) > 0)
    return;
  std::string list;
  for (const TensorInfo &input : known)
    list += "\n  " + describe(input);
  fail("the plan has no input '{}'; its inputs are:{}", name, list);
}

void requireKnownInputs(const io::DataFiles &files, const std::vector<TensorInfo> &known) {
  for (const auto &[name, path] : files) {
    if (!name.empty())
      requireKnown(name, known);
    else if (files.size() > 1 && io::isNpy(MappedFile(path).bytes()))
      throw UsageError(text("there are several data files; write --data NAME={}", path));
  }
}

static Given readFiles(const Entry &entry, const std::vector<TensorInfo> &known,
                       const std::vector<std::string> &arguments) {
  Given given;
  auto add = [&](const std::string &name, io::Array array) {
    requireKnown(name, known);
    if (!given.emplace(name, std::move(array)).second)
      throw UsageError(text("the input '{}' is given twice", name));
  };
  for (const std::string &argument : arguments) {
    auto [name, path] = splitAssignment(argument);
    if (!name.empty())
      add(name, io::readNpy(path));
    else if (io::isNpz(MappedFile(path).bytes()))
      for (io::NpzReader archive(path); const std::string &member : archive.names())
        add(member, archive.read(member));
    else if (entry.inputs.size() == 1)
      add(entry.inputs[0].name, io::readNpy(path));
    else
      throw UsageError(
          text("the plan has {} inputs; write --input NAME={}", entry.inputs.size(), path));
  }
  return given;
}

/// The samples that the given inputs seem to hold, if the entry point takes that many.
static int64_t samplesFor(const Entry &entry, const Given &given) {
  for (const TensorInfo &input : entry.inputs)
    if (input.hasSamples && given.contains(input.name) && !given.at(input.name).shape.empty())
      if (int64_t samples = given.at(input.name).shape[0]; samples >= 1 && samples <= entry.batch)
        return samples;
  return entry.batch;
}

/// The entry point that takes the given shapes, with the fewest samples to spare.
static size_t findEntry(std::span<const Entry> candidates, const Given &given) {
  std::string problems;
  std::optional<size_t> best;
  for (size_t index = 0; index < candidates.size(); ++index) {
    const Entry &entry = candidates[index];
    auto mismatch = std::ranges::find_if(entry.inputs, [&](const TensorInfo &input) {
      return given.contains(input.name) &&
             given.at(input.name).shape != input.narrowed(samplesFor(entry, given), entry.batch).shape;
    });
    if (mismatch != entry.inputs.end())
      problems += text("{}the input '{}' has shape {}, but '{}' takes {}{}", index ? ", and " : "",
                       mismatch->name, formatShape(given.at(mismatch->name).shape), entry.name,
                       formatShape(mismatch->shape), mismatch->hasSamples ? " or a smaller batch" : "");
    else if (samplesFor(entry, given) == entry.batch)
      return index;
    else if (!best || entry.batch < candidates[*best].batch)
      best = index;
  }
  if (!best)
    fail("{}; reshape the data, or compile with that --shape", problems);
  return *best;
}

/// Floats in [0, 1), and ones for the rest: valid as an index, a length or a mask.
static io::Array invent(const TensorInfo &input) {
  auto [array, data] = io::Array::allocate(input.type, input.shape);
  std::minstd_rand generator;
  std::uniform_real_distribution<float> uniform;
  for (int64_t i = 0, count = array.elements(); i < count; ++i)
    store(input.type, data, i, input.type == ElementType::F32 ? uniform(generator) : 1.0f);
  return array;
}

Invocation readInputs(std::span<const Entry> candidates, const std::vector<TensorInfo> &known,
                      const std::vector<std::string> &arguments, bool inventMissing) {
  Given given = readFiles(candidates[0], known, arguments);
  Invocation invocation{findEntry(candidates, given), {}};
  const Entry &entry = candidates[invocation.entry];
  for (const TensorInfo &whole : entry.inputs) {
    TensorInfo input = whole.narrowed(samplesFor(entry, given), entry.batch);
    auto found = given.find(input.name);
    require(found != given.end() || inventMissing,
            "no value for the input {}; pass --input {}=FILE.npy", describe(input), input.name);
    try {
      invocation.inputs.push_back(found == given.end() ? invent(input)
                                                       : found->second.as(input.type));
    } catch (const Error &error) {
      fail("the input '{}' has the wrong type: {}", input.name, error.what());
    }
  }
  return invocation;
}

} // namespace nncc
