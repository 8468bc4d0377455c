#include "compiler/calibration/Samples.h"

#include "runtime/io/NumPy.h"

#include <cstring>

namespace nncc {
namespace {

/// Reads the arrays of either kind of file from their start, in row-major order.
class DataFile {
public:
  using Reader = std::function<io::Array(int64_t count)>;

  explicit DataFile(const std::string &path) : path(path) {
    if (!io::isNpy(MappedFile(path).bytes()))
      archive.emplace(path);
  }

  std::vector<std::string> names() const {
    return archive ? archive->names() : std::vector<std::string>{path};
  }

  /// The array's shape, and a function that gives its next elements.
  std::pair<Shape, Reader> open(const std::string &name) const {
    if (!archive)
      return openMapped();
    auto member = std::make_shared<io::NpzReader::Member>(archive->open(name));
    requireRowMajor(member->header);
    return {member->header.shape, [member](int64_t count) { return member->read({count}); }};
  }

private:
  static void requireRowMajor(const io::NpyHeader &header) {
    require(!header.isColumnMajor,
            "an array is in Fortran order; save it through numpy.ascontiguousarray");
  }

  std::pair<Shape, Reader> openMapped() const {
    auto file = std::make_shared<MappedFile>(path);
    io::NpyHeader header = io::NpyHeader::parse(file->bytes());
    requireRowMajor(header);
    return {header.shape,
            [file, header, rest = file->bytes().subspan(header.bytes)](int64_t count) mutable {
              header.shape = {count};
              std::span<const std::byte> part =
                  rest.first(std::min<size_t>(rest.size(), count * header.type.bytes));
              rest = rest.subspan(part.size());
              return header.decode(part, MappedFile::hold(file, part));
            }};
  }

  std::string path;
  std::optional<io::NpzReader> archive;
};

/// How many items of the input's first axis the array holds: it is some items, or some whole
/// inputs.
int64_t countSamples(const TensorInfo &input, const Shape &shape) {
  Shape item = input.shape;
  int64_t perBatch = item.empty() ? 1 : item[0];
  if (shape == item)
    return perBatch;
  if (!shape.empty() && std::ranges::equal(Dims(shape).subspan(1), item))
    return shape[0] * perBatch;
  if (!item.empty() && !shape.empty())
    item[0] = shape[0];
  require(shape == item,
          "the data for '{}' has shape {}, but the input is {}; save samples of that "
          "shape, with any size for the first axis",
          input.name, formatShape(shape), formatShape(input.shape));
  return shape[0];
}

/// Checks the elements, and repeats them until they fill the input.
io::Array toInput(const io::Array &given, const TensorInfo &input, int64_t firstElement) {
  io::Array part = given.as(input.type);
  int64_t total = elementCount(input.shape),
          perSample = total / (input.shape.empty() ? 1 : input.shape[0]);
  if (part.type == ElementType::F32) {
    std::span values(static_cast<const float *>(part.data), part.elements());
    auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
    if (bad != values.end())
      fail("sample {} of '{}' holds {}; remove or repair it",
           (firstElement + (bad - values.begin())) / perSample, input.name,
           std::isnan(*bad) ? "NaN" : "an infinity");
  }
  auto [whole, data] = io::Array::allocate(input.type, input.shape);
  std::span<const std::byte> bytes = part.bytes();
  for (size_t done = 0; done < whole.bytes().size(); done += bytes.size())
    std::memcpy(static_cast<std::byte *>(data) + done, bytes.data(),
                std::min(bytes.size(), whole.bytes().size() - done));
  return whole;
}

template <typename Body>
void blamingFile(const std::string &path, Body body) {
  try {
    body();
  } catch (const Error &error) {
    if (std::string_view(error.what()).find(path) != std::string_view::npos)
      throw;
    fail("cannot calibrate on '{}': {}", path, error.what());
  }
}

} // namespace

Samples::Samples(std::string dataPath, std::vector<TensorInfo> modelInputs)
    : path(std::move(dataPath)), inputs(std::move(modelInputs)) {
  blamingFile(path, [&] {
    DataFile file(path);
    std::vector<std::string> names = file.names();
    require(!names.empty(), "it is empty; save some samples in it");
    require(!inputs.empty(), "the model has no inputs");
    for (const TensorInfo &input : inputs) {
      bool isOnly = inputs.size() == 1 && names.size() == 1;
      require(isOnly || std::ranges::count(names, input.name) > 0,
              "it has no array '{0}'; save one for each input, as with numpy.savez(file, {0}=...)",
              input.name);
      const std::string &member = isOnly ? names[0] : input.name;
      Shape shape = file.open(member).first;
      require(elementCount(shape) > 0, "the data for '{}' is empty; save some samples in it",
              input.name);
      int64_t samples = countSamples(input, shape),
              batches = ceilDiv(elementCount(shape), elementCount(input.shape));
      auto inBatches = [](double elements, const TensorInfo &of) {
        return elements / elementCount(of.shape);
      };
      require(sources.empty() || inBatches(elementCount(shape), input) ==
                                     inBatches(sources[0].elements, inputs[0]),
              "it has {} samples of '{}', but {} of '{}'", samples, input.name, sampleCount,
              inputs[0].name);
      if (sources.empty())
        std::tie(sampleCount, batchCount) = std::pair(samples, batches);
      sources.push_back({member, elementCount(shape)});
    }
  });
}

void Samples::forEachBatch(const std::function<bool(const Batch &, double)> &visit) const {
  DataFile file(path);
  std::vector<DataFile::Reader> readers;
  readers.reserve(sources.size());
  for (const Source &source : sources)
    readers.push_back(file.open(source.member).second);
  for (int64_t index = 0; index < batchCount; ++index) {
    Batch batch;
    blamingFile(path, [&] {
      for (size_t i = 0; i < inputs.size(); ++i) {
        int64_t size = elementCount(inputs[i].shape), first = index * size;
        batch.push_back(
            toInput(readers[i](std::min(size, sources[i].elements - first)), inputs[i], first));
      }
    });
    double size = elementCount(inputs[0].shape);
    if (!visit(batch, std::min(sources[0].elements / size - index, 1.0)))
      return;
  }
}

} // namespace nncc
