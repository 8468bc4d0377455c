#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace nncc::io {

/// Whether these are the contents of a JPEG or a PNG file.
bool isPicture(std::span<const std::byte> contents);

/// An image as a viewer shows it: upright, and with white behind what is transparent.
struct Picture {
  /// Red, green and blue.
  using Pixel = std::array<uint8_t, 3>;

  /// Throws `Error`, which does not name the file.
  static Picture decode(std::span<const std::byte> contents);

  Pixel &at(int64_t y, int64_t x) { return pixels[y * width + x]; }
  const Pixel &at(int64_t y, int64_t x) const { return pixels[y * width + x]; }

  int64_t height, width;
  std::vector<Pixel> pixels;
};

} // namespace nncc::io
