#include "compiler/io/Images.h"

#include "compiler/io/Picture.h"
#include "runtime/core/MappedFile.h"

#include <filesystem>
#include <numeric>

namespace nncc::io {
namespace {

namespace fs = std::filesystem;
using Colours = ImageOptions::Colours;
using Scaling = ImageOptions::Scaling;

/// Formats that cannot be read count too, so that the user hears of them.
bool isNamedLikeImage(const fs::path &path) {
  constexpr std::string_view suffixes[] = {".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpeg",
                                           ".jpg",  ".png", ".tif", ".tiff", ".webp"};
  auto toLower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::any_of(suffixes, [&](std::string_view suffix) {
    return std::ranges::equal(path.extension().string(), suffix, {}, toLower);
  });
}

std::vector<std::string> listImages(const std::string &path) {
  if (!fs::is_directory(path))
    return {path};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(path), end; entry != end; ++entry)
    // Desktops leave thumbnails and the like under such names.
    if (entry->path().filename().string().starts_with('.'))
      entry.disable_recursion_pending();
    else if (isNamedLikeImage(entry->path()) && !entry->is_directory())
      files.push_back(entry->path());
  require(!files.empty(), "the folder '{}' has no JPEG or PNG files", path);
  std::ranges::sort(files);
  return files;
}

Picture open(const std::string &path) {
  const MappedFile file(path);
  try {
    return Picture::decode(file.bytes());
  } catch (const Error &error) {
    fail("cannot read '{}': {}", path, error.what());
  }
}

/// The weights of consecutive pixels along an axis, for one pixel of the result.
struct Taps {
  int64_t first;
  std::vector<float> weights;
};

/// A triangle filter, as wide as the reduction, over the middle `used` of `stored` pixels.
std::vector<Taps> planResize(int64_t stored, double used, int64_t wanted) {
  const double step = used / wanted, radius = std::max(step, 1.0);
  std::vector<Taps> plan;
  for (int64_t i = 0; i < wanted; ++i) {
    const double centre = (stored - used) / 2 + (i + 0.5) * step;
    Taps taps{std::max<int64_t>(std::lround(centre - radius), 0), {}};
    for (int64_t at = taps.first; at < std::min<int64_t>(std::lround(centre + radius), stored);
         ++at)
      taps.weights.push_back(std::max(1 - std::abs(at + 0.5 - centre) / radius, 0.0));
    const float total = std::reduce(taps.weights.begin(), taps.weights.end());
    for (float &weight : taps.weights)
      weight /= total;
    plan.push_back(std::move(taps));
  }
  return plan;
}

Colours blend(const Taps &taps, auto pixelAt) {
  Colours sum{};
  for (size_t tap = 0; tap < taps.weights.size(); ++tap)
    for (size_t colour = 0; colour < sum.size(); ++colour)
      sum[colour] += taps.weights[tap] * pixelAt(taps.first + tap)[colour];
  return sum;
}

std::vector<Colours> resize(const Picture &picture, int64_t height, int64_t width, bool stretches) {
  const double scale = std::min(1.0 * picture.height / height, 1.0 * picture.width / width);
  const std::vector<Taps> rows = planResize(picture.height,
                                            stretches ? picture.height : scale * height, height),
                          columns = planResize(picture.width,
                                               stretches ? picture.width : scale * width, width);
  std::vector<Colours> line(picture.width), result;
  for (const Taps &row : rows) {
    for (int64_t x = 0; x < picture.width; ++x)
      line[x] = blend(row, [&](int64_t y) { return picture.at(y, x); });
    for (const Taps &column : columns)
      result.push_back(blend(column, [&](int64_t x) { return line[x]; }));
  }
  return result;
}

} // namespace

bool holdsImages(const std::string &path) {
  return fs::is_directory(path) || isNamedLikeImage(path) || isPicture(MappedFile(path).bytes());
}

Images::Images(const std::string &path, const InputForm &input, const ImageOptions &options)
    : files(listImages(path)), options(options), type(input.type) {
  const size_t rank = input.most.size();
  auto rangeAt = [&](size_t axis) { return Range{input.least[axis], input.most[axis] + 1}; };
  auto holdsChannels = [&](size_t axis) { return input.most[axis] == 3 || input.most[axis] == 1; };
  require(
      (rank == 3 || rank == 4) && (holdsChannels(rank - 3) || holdsChannels(rank - 1)),
      "'{}' cannot be the input '{}', which is {}; an image needs a height, a width, and 1 or 3 "
      "channels before or after those",
      path, input.name, formatShape(input.most));
  isChannelsLast = !holdsChannels(rank - 3);
  channels = input.most[isChannelsLast ? rank - 1 : rank - 3];
  chooseSize(rangeAt(rank - 2 - isChannelsLast), rangeAt(rank - 1 - isChannelsLast));
  chooseScaling();
  dimensions = isChannelsLast ? Shape{height, width, channels} : Shape{channels, height, width};
  if (rank == 4 || files.size() > 1)
    dimensions.insert(dimensions.begin(), std::ssize(files));
}

void Images::chooseSize(Range heights, Range widths) {
  if (options.size) {
    std::tie(height, width) = std::tuple_cat(*options.size);
    return;
  }
  const Picture first = open(files[0]);
  // It keeps its size if it can, and else its proportions.
  const double least =
                   std::max(1.0 * heights.begin / first.height, 1.0 * widths.begin / first.width),
               most =
                   std::min((heights.end - 1.0) / first.height, (widths.end - 1.0) / first.width),
               scale = std::max(least, std::min(most, 1.0));
  auto fit = [&](int64_t own, Range allowed) {
    // Networks that halve an image five times want such sizes, and their ranges show it.
    constexpr int64_t stride = 32;
    const int64_t unit = allowed.begin % stride == 0 && allowed.end % stride == 1 ? stride : 1;
    return std::clamp<int64_t>(std::max(std::lround(scale * own / unit), 1L) * unit, allowed.begin,
                               allowed.end - 1);
  };
  height = fit(first.height, heights);
  width = fit(first.width, widths);
  require(height > 0 && width > 0, "the input has no room for an image");
}

void Images::chooseScaling() {
  struct Norm {
    Colours mean, deviation;
  };
  constexpr float byte = 1.0f / 255;
  constexpr Norm norms[] = {{{0.485f, 0.456f, 0.406f}, {0.229f, 0.224f, 0.225f}},
                            {{0, 0, 0}, {1, 1, 1}},
                            {{0.5f, 0.5f, 0.5f}, {0.5f, 0.5f, 0.5f}},
                            {{0, 0, 0}, {byte, byte, byte}}};
  const bool isCustom = options.mean || options.deviation;
  const Scaling usual = type != ElementType::F32    ? Scaling::Bytes
                        : channels == 1 || isCustom ? Scaling::Unit
                                                    : Scaling::ImageNet;
  Norm norm = norms[static_cast<int>(options.scaling.value_or(usual))];
  if (options.isBgr) {
    std::ranges::reverse(norm.mean);
    std::ranges::reverse(norm.deviation);
  }
  options.mean = options.mean.value_or(norm.mean);
  options.deviation = options.deviation.value_or(norm.deviation);
}

void Images::convert(const std::string &file, std::span<float> values) const {
  const std::vector<Colours> pixels = resize(open(file), height, width, options.stretches);
  for (int64_t i = 0; i < std::ssize(pixels); ++i) {
    Colours pixel = pixels[i];
    if (channels == 1)
      pixel[0] = 0.299f * pixel[0] + 0.587f * pixel[1] + 0.114f * pixel[2];
    else if (options.isBgr)
      std::ranges::reverse(pixel);
    for (int64_t c = 0; c < channels; ++c) {
      const float value = (pixel[c] / 255 - (*options.mean)[c]) / (*options.deviation)[c];
      values[isChannelsLast ? i * channels + c : c * std::ssize(pixels) + i] =
          type == ElementType::F32 ? value : std::round(value);
    }
  }
}

Array Images::read(int64_t first, int64_t count) {
  const int64_t each = channels * height * width;
  // An input with no axis of samples is read a channel or a row at a time.
  const Range wanted{first / each, ceilDiv(first + count, each)};
  auto values = std::make_shared<std::vector<float>>(wanted.size() * each);
  for (int64_t i = 0; i < wanted.size(); ++i)
    convert(files[wanted.begin + i], std::span(*values).subspan(i * each, each));
  return {ElementType::F32, {count}, values->data() + first % each, values};
}

std::string Images::describe() const {
  auto list = [&](const Colours &each) {
    return channels == 1 ? text("{:.3g}", each[0])
                         : text("{:.3g},{:.3g},{:.3g}", each[0], each[1], each[2]);
  };
  return text("{} image{} in {}, {} to {}x{}, as (pixel / 255 - {}) / {}", files.size(),
              files.size() == 1 ? "" : "s",
              channels == 1   ? "grey"
              : options.isBgr ? "BGR"
                              : "RGB",
              options.stretches ? "stretched" : "scaled and cropped", height, width,
              list(*options.mean), list(*options.deviation));
}

} // namespace nncc::io
