#pragma once

#include "compiler/io/Samples.h"
#include "runtime/core/Range.h"

#include <array>

namespace nncc::io {

/// How image files become a model's input.
struct ImageOptions {
  enum class Scaling : uint8_t { ImageNet, Unit, Symmetric, Bytes };
  using Colours = std::array<float, 3>;

  /// By default ImageNet's for colours in floats, `Unit` for grey ones, and `Bytes` for integers.
  std::optional<Scaling> scaling;
  /// For the input's channels in their order, on a scale from 0 to 1. They replace the scaling's.
  std::optional<Colours> mean, deviation;
  bool isBgr = false;
  /// Whether it changes its proportions to fit. Otherwise its middle is cut out.
  bool stretches = false;
  /// The height and the width, where the input leaves a choice.
  std::optional<std::array<int64_t, 2>> size;
};

/// What an input can be.
struct InputForm {
  std::string name;
  ElementType type;
  Shape least, most;
};

/// Whether it is a folder, or a file that holds an image or is named like one.
bool holdsImages(const std::string &path);

/// One image file, or those below a folder in the order of their paths, as one array.
class Images final : public Samples {
public:
  /// Where the input's size varies, the first image chooses it.
  Images(const std::string &path, const InputForm &input, const ImageOptions &options);

  /// It has the input's axes, after one for the images if that has none and they are several.
  const Shape &shape() const override { return dimensions; }
  Array read(int64_t first, int64_t count) override;

  /// What has been assumed, for the user to check.
  std::string describe() const;

private:
  void chooseSize(Range heights, Range widths);
  void chooseScaling();
  void convert(const std::string &file, std::span<float> values) const;

  std::vector<std::string> files;
  ImageOptions options;
  ElementType type;
  bool isChannelsLast = false;
  int64_t channels = 0, height = 0, width = 0;
  Shape dimensions;
};

} // namespace nncc::io
