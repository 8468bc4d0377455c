#include "tools/common/ImageFlags.h"

#include <CLI/CLI.hpp>

namespace nncc {

using io::ImageOptions;

static CLI::Option *addColours(CLI::App &app, const char *name,
                               std::optional<ImageOptions::Colours> &colours, const char *help) {
  auto take = [name, &colours](const std::vector<float> &given) {
    if ((given.size() != 1 && given.size() != 3) ||
        !std::ranges::all_of(given, [](float value) { return std::isfinite(value); }))
      throw CLI::ValidationError(name, "expected one number, or one for each of three colours");
    colours = {given.front(), given[given.size() / 2], given.back()};
  };
  return app.add_option_function<std::vector<float>>(name, take, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("R,G,B");
}

void addImageFlags(CLI::App &app, ImageOptions &images) {
  using Scaling = ImageOptions::Scaling;
  const std::string outerGroup = app.option_defaults()->get_group();
  app.option_defaults()->group("Image files");
  static const std::map<std::string, Scaling> scalings = {{"imagenet", Scaling::ImageNet},
                                                          {"unit", Scaling::Unit},
                                                          {"symmetric", Scaling::Symmetric},
                                                          {"bytes", Scaling::Bytes}};
  app.add_option_function<std::string>(
         "--image-scaling", [&](const std::string &name) { images.scaling = scalings.at(name); },
         "By ImageNet's mean and deviation, to 0..1, to -1..1, or left at 0..255")
      ->check(CLI::IsMember(scalings));
  addColours(app, "--image-mean", images.mean, "What to subtract from pixels of 0..1");
  addColours(app, "--image-std", images.deviation, "What to divide them by then")
      ->check(CLI::PositiveNumber.description(""));
  app.add_flag("--image-bgr", images.isBgr, "Put blue first, as OpenCV and Caffe do");
  app.add_flag("--image-stretch", images.stretches,
               "Change an image's proportions to fit, instead of cropping it");
  constexpr int64_t longest = 1 << 14;
  app.add_option_function<std::array<int64_t, 2>>(
         "--image-size", [&](const std::array<int64_t, 2> &size) { images.size = size; },
         "For an input whose size varies; by default the image's own")
      ->delimiter('x')
      ->check(CLI::Range(int64_t{1}, longest).description(""))
      ->type_name("HEIGHTxWIDTH");
  app.option_defaults()->group(outerGroup);
}

} // namespace nncc
