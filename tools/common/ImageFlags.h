#pragma once

#include "compiler/io/Images.h"

namespace CLI {
class App;
} // namespace CLI

namespace nncc {

/// Adds the options that fill `images`, which must outlive `app`.
void addImageFlags(CLI::App &app, io::ImageOptions &images);

} // namespace nncc
