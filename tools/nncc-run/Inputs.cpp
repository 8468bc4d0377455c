#include "tools/nncc-run/Inputs.h"

#include "compiler/io/NumPy.h"
#include "runtime/loader/Selection.h"
#include "tools/common/Report.h"
#include "tools/common/Tool.h"

#include <random>

namespace nncc {

using Given = std::map<std::string, Array>;

void requireKnownInputs(const io::DataFiles &files, const std::vector<TensorInfo> &known) {
  for (const auto &[name, path] : files) {
    if (!name.empty())
      requireKnownInput(name, known);
    else if (files.size() > 1 && (io::holdsImages(path) || io::isNpy(MappedFile(path).bytes())))
      throw UsageError(text("there are several data files; write --data NAME={}", path));
  }
}

static Array readImages(const std::string &path, const Entry &entry, const TensorInfo &input,
                        const io::ImageOptions &options) {
  io::InputForm form{input.name, input.type, {}, input.shape};
  for (size_t axis = 0; axis < input.shape.size(); ++axis)
    form.least.push_back(AxisInfo(entry, input, axis).least);
  // To a model that treats an image's rows alike, they look like a batch.
  if (input.hasSamples && !entry.varies())
    form.least[0] = input.shape[0];
  io::Images images(path, form, options);
  std::fputs(text("note: {}\n", images.describe()).c_str(), stderr);
  Array array = images.read(0, elementCount(images.shape()));
  array.shape = images.shape();
  return array;
}

static Given readFiles(const Entry &entry, const std::vector<TensorInfo> &known,
                       const Options &options) {
  Given given;
  auto add = [&](const std::string &name, Array array) {
    requireKnownInput(name, known);
    if (!given.emplace(name, std::move(array)).second)
      throw UsageError(text("the input '{}' is given twice", name));
  };
  for (const std::string &argument : options.inputs) {
    auto [name, path] = splitAssignment(argument);
    const bool isImage = io::holdsImages(path);
    if (name.empty() && !isImage && io::isNpz(MappedFile(path).bytes())) {
      for (io::NpzReader archive(path); const std::string &member : archive.names())
        add(member, archive.read(member));
      continue;
    }
    if (name.empty() && entry.inputs.size() != 1)
      throw UsageError(
          text("the plan has {} inputs; write --input NAME={}", entry.inputs.size(), path));
    if (name.empty())
      name = entry.inputs[0].name;
    requireKnownInput(name, known);
    add(name, isImage ? readImages(path, entry, *std::ranges::find(known, name, &TensorInfo::name),
                                   options.images)
                      : io::readNpy(path));
  }
  return given;
}

/// Floats in [0, 1), and ones for the rest: valid as an index, a length or a mask.
static Array invent(const TensorInfo &input) {
  auto [array, data] = Array::allocate(input.type, input.shape);
  std::minstd_rand generator;
  std::uniform_real_distribution<float> uniform;
  for (int64_t i = 0, count = array.elements(); i < count; ++i)
    store(input.type, data, i, input.type == ElementType::F32 ? uniform(generator) : 1.0f);
  return array;
}

Invocation readInputs(std::span<const Entry> candidates, const std::vector<TensorInfo> &known,
                      const Options &options) {
  Given given = readFiles(candidates[0], known, options);
  GivenShapes shapes;
  for (const auto &[name, array] : given)
    shapes[name] = array.shape;
  Invocation invocation{selectEntry(candidates, shapes), {}};
  const Entry &entry = candidates[invocation.entry];
  RunSizes sizes(entry, shapes);
  for (const TensorInfo &largest : entry.inputs) {
    const TensorInfo input{largest.name, largest.type, sizes.shapeOf(largest)};
    auto found = given.find(input.name);
    require(found != given.end() || options.measures(),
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
