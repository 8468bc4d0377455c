#include "compiler/io/DataSet.h"

#include "compiler/io/Progress.h"
#include "runtime/core/MappedFile.h"

#include <map>
#include <numeric>
#include <random>

namespace nncc::io {
namespace {

struct Location {
  std::unique_ptr<Samples> open(const InputForm &input, const ImageOptions &images) const {
    if (holdsImages(path))
      return std::make_unique<Images>(path, input, images);
    return std::make_unique<ArrayFile>(path, member);
  }

  std::string path, member;
};

/// By name, which is empty for a .npy file or images that were given none.
std::map<std::string, Location> listArrays(const DataFiles &files) {
  std::map<std::string, Location> arrays;
  auto add = [&](const std::string &name, Location location) {
    if (!arrays.emplace(name, std::move(location)).second)
      throw UsageError(text("the data for '{}' is given twice", name));
  };
  for (const auto &[name, path] : files) {
    if (!name.empty() || holdsImages(path) || isNpy(MappedFile(path).bytes())) {
      add(name, {path, ""});
      continue;
    }
    std::vector<std::string> members = NpzReader(path).names();
    require(!members.empty(), "cannot use '{}': it is empty; save some samples in it", path);
    for (const std::string &member : members)
      add(member, {path, member});
  }
  return arrays;
}

int64_t itemsOf(const TensorInfo &input) { return input.shape.empty() ? 1 : input.shape[0]; }

/// How many items of the input's first axis the array holds: it is some items, or some whole
/// inputs.
int64_t countItems(const TensorInfo &input, const Shape &shape) {
  require(elementCount(shape) > 0, "the data for '{}' is empty; save some samples in it",
          input.name);
  Shape item = input.shape;
  if (shape == item)
    return itemsOf(input);
  if (!shape.empty() && std::ranges::equal(Dims(shape).subspan(1), item))
    return shape[0] * itemsOf(input);
  if (!item.empty() && !shape.empty())
    item[0] = shape[0];
  require(shape == item && itemsOf(input) > 0,
          "the data for '{}' has shape {}, but the input is {}; save samples of that "
          "shape, with any size for the first axis",
          input.name, formatShape(shape), formatShape(input.shape));
  return shape[0];
}

/// `part` starts at the position `first` of the input's data.
void requireFinite(const Array &part, const TensorInfo &input, int64_t first) {
  if (part.type != ElementType::F32)
    return;
  std::span values(static_cast<const float *>(part.data), part.elements());
  auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
  if (bad != values.end())
    fail("sample {} of '{}' holds {}; remove or repair it",
         (first + (bad - values.begin())) / (elementCount(input.shape) / itemsOf(input)),
         input.name, std::isnan(*bad) ? "NaN" : "an infinity");
}

template <typename Body>
void blamingFile(const std::string &path, Body body) {
  try {
    body();
  } catch (const Error &error) {
    if (std::string_view(error.what()).find(path) != std::string_view::npos)
      throw;
    fail("cannot use '{}': {}", path, error.what());
  }
}

} // namespace

bool hasArray(const DataFiles &files, const std::string &name) {
  return listArrays(files).contains(name);
}

Shape shapeIn(const DataFiles &files, const InputForm &input, bool isOnlyInput,
              const ImageOptions &images) {
  const std::map<std::string, Location> arrays = listArrays(files);
  auto found = isOnlyInput && arrays.size() == 1 ? arrays.begin() : arrays.find(input.name);
  return found == arrays.end() ? Shape() : found->second.open(input, images)->shape();
}

DataSet::DataSet(const DataFiles &files, const std::vector<TensorInfo> &inputs,
                 const ImageOptions &images) {
  std::map<std::string, Location> arrays = listArrays(files);
  require(!inputs.empty(), "cannot use '{}': the model has no inputs", files[0].path);
  bool isOnly = inputs.size() == 1 && arrays.size() == 1 && files[0].name.empty();
  int64_t firstItems = 0;
  for (const TensorInfo &input : inputs) {
    auto found = isOnly ? arrays.begin() : arrays.find(input.name);
    require(found != arrays.end() || !holdsImages(files[0].path) || !files[0].name.empty(),
            "images serve only a model with one input, and this one has {}; save them all in a "
            ".npz file",
            inputs.size());
    require(found != arrays.end(),
            "{0} has no array '{1}'; save one for each input, as with numpy.savez(file, {1}=...)",
            files.size() == 1 ? text("'{}'", files[0].path) : "the data", input.name);
    const Location &location = found->second;
    blamingFile(location.path, [&] {
      std::unique_ptr<Samples> array =
          location.open({input.name, input.type, input.shape, input.shape}, images);
      int64_t items = countItems(input, array->shape());
      if (sources.empty())
        firstItems = items;
      require(checkedMul(items, itemsOf(inputs[0])) == checkedMul(firstItems, itemsOf(input)),
              "it has {} samples of '{}', but {} of '{}'", items, input.name, firstItems,
              inputs[0].name);
      keepsBatchesWhole |= array->shape().size() > input.shape.size();
      samplesPerBatch = std::gcd(samplesPerBatch, itemsOf(input));
      if (const auto *read = dynamic_cast<const Images *>(array.get()))
        Progress::print(text("note: {}\n", read->describe()));
      sources.push_back({input, location.path, std::move(array)});
    });
  }
  sampleCount = firstItems / (itemsOf(inputs[0]) / samplesPerBatch);
  batchCount = ceilDiv(sampleCount, samplesPerBatch);
}

Array DataSet::readBatch(const Source &source, int64_t first, int64_t count) const {
  const TensorInfo &input = source.input;
  auto [batch, data] = Array::allocate(input.type, input.shape);
  auto *begin = static_cast<std::byte *>(data), *end = begin;
  int64_t perSample = batch.elements() / samplesPerBatch, atOnce = order.empty() ? count : 1;
  for (int64_t sample = first; sample < first + count; sample += atOnce) {
    int64_t position = (order.empty() ? sample : order[sample]) * perSample;
    Array part = source.array->read(position, atOnce * perSample).as(input.type);
    requireFinite(part, input, position);
    end = std::ranges::copy(part.bytes(), end).out;
  }
  for (int64_t missing = input.bytes() - (end - begin); missing > 0; --missing)
    *end++ = *begin++;
  return batch;
}

void DataSet::forEachBatch(const Visitor &visit) const {
  for (int64_t first = 0; first < sampleCount; first += samplesPerBatch) {
    int64_t count = std::min(samplesPerBatch, sampleCount - first);
    Batch batch;
    for (const Source &source : sources)
      blamingFile(source.path, [&] { batch.push_back(readBatch(source, first, count)); });
    if (!visit(batch, static_cast<double>(count) / samplesPerBatch))
      return;
  }
}

void DataSet::shuffle(uint64_t seed) {
  if (order.empty())
    for (const Source &source : sources)
      blamingFile(source.path, [&] { source.array->allowAnyOrder(); });
  order.resize(sampleCount);
  std::iota(order.begin(), order.end(), 0);
  // Unlike `std::shuffle`, this gives the same order with every standard library.
  std::mt19937_64 generator(seed);
  int64_t group = keepsBatchesWhole ? samplesPerBatch : 1;
  auto groupAt = [&](int64_t index) { return order.begin() + index * group; };
  for (int64_t last = sampleCount / group - 1; last > 0; --last)
    if (int64_t chosen = generator() % (last + 1); chosen != last)
      std::swap_ranges(groupAt(chosen), groupAt(chosen + 1), groupAt(last));
}

bool DataSet::isCompressed() const {
  return std::ranges::any_of(sources,
                             [](const Source &source) { return source.array->isCompressed(); });
}

} // namespace nncc::io
