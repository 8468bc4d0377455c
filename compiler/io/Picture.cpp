#include "compiler/io/Picture.h"

#include "runtime/core/Error.h"

#include <algorithm>
#include <libexif/exif-data.h>
#include <memory>
#include <png.h>
#include <turbojpeg.h>

namespace nncc::io {

using Bytes = std::span<const std::byte>;

static bool startsWith(Bytes contents, std::string_view magic) {
  return std::string_view(reinterpret_cast<const char *>(contents.data()), contents.size())
      .starts_with(magic);
}
static bool isJpeg(Bytes contents) { return startsWith(contents, "\xFF\xD8\xFF"); }

bool isPicture(Bytes contents) { return isJpeg(contents) || startsWith(contents, "\x89PNG"); }

static Picture blank(int64_t height, int64_t width) {
  constexpr int64_t mostPixels = 1 << 28;
  require(height * width <= mostPixels, "{}x{} pixels are too many; save it smaller", width,
          height);
  return {height, width, std::vector<Picture::Pixel>(height * width)};
}

/// Fills `picture` with `mix(colour, fourth)`, from pixels that have a fourth byte.
static void mixFourths(Picture &picture, std::span<const uint8_t> fours, auto mix) {
  for (size_t i = 0; i < picture.pixels.size(); ++i)
    for (size_t colour = 0; colour < 3; ++colour)
      picture.pixels[i][colour] = mix(fours[4 * i + colour], fours[4 * i + 3]);
}

static Picture decodePng(Bytes contents) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, decltype(&png_image_free)> cleanup(&png, png_image_free);
  auto check = [&](bool succeeded) {
    require(succeeded, "it is damaged ({}); copy or save it again", png.message);
  };
  check(png_image_begin_read_from_memory(&png, contents.data(), contents.size()));
  Picture picture = blank(png.height, png.width);
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  std::vector<uint8_t> fours(4 * picture.pixels.size());
  check(png_image_finish_read(&png, nullptr, fours.data(), 0, nullptr));
  mixFourths(picture, fours,
             [](int colour, int alpha) { return 255 - ((255 - colour) * alpha + 127) / 255; });
  return picture;
}

static Picture decodeJpeg(const uint8_t *data, size_t bytes) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> owner(tj3Init(TJINIT_DECOMPRESS), tj3Destroy);
  tjhandle jpeg = owner.get();
  auto check = [&](int status) {
    const std::string_view problem = tj3GetErrorStr(jpeg);
    // Some cameras pad between the segments, which loses nothing.
    const bool isPadded = tj3GetErrorCode(jpeg) == TJERR_WARNING &&
                          problem.find("extraneous bytes") != std::string_view::npos;
    require(status == 0 || isPadded, "it is damaged ({}); copy or save it again", problem);
  };
  check(tj3DecompressHeader(jpeg, data, bytes));
  Picture picture = blank(tj3Get(jpeg, TJPARAM_JPEGHEIGHT), tj3Get(jpeg, TJPARAM_JPEGWIDTH));
  require(picture.height > 0 && picture.width > 0, "it is truncated; copy or save it again");
  if (const int space = tj3Get(jpeg, TJPARAM_COLORSPACE);
      space != TJCS_CMYK && space != TJCS_YCCK) {
    check(tj3Decompress8(jpeg, data, bytes, picture.pixels[0].data(), 0, TJPF_RGB));
    return picture;
  }
  // Such files hold the inks inverted.
  std::vector<uint8_t> fours(4 * picture.pixels.size());
  check(tj3Decompress8(jpeg, data, bytes, fours.data(), 0, TJPF_CMYK));
  mixFourths(picture, fours, [](int colour, int key) { return (colour * key + 127) / 255; });
  return picture;
}

/// From 1, which is upright, to 8.
static int readOrientation(const uint8_t *data, size_t bytes) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(data, bytes), exif_data_unref);
  const ExifEntry *entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort))
    return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation <= 8 ? std::max(orientation, 1) : 1;
}

static Picture turnUpright(Picture stored, int orientation) {
  if (orientation == 1)
    return stored;
  const bool transposes = orientation > 4;
  const bool flipsRows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flipsColumns = orientation == 2 || orientation == 3 || orientation >= 7;
  Picture upright =
      transposes ? blank(stored.width, stored.height) : blank(stored.height, stored.width);
  for (int64_t y = 0; y < stored.height; ++y)
    for (int64_t x = 0; x < stored.width; ++x)
      (transposes ? upright.at(x, y) : upright.at(y, x)) =
          stored.at(flipsRows ? stored.height - 1 - y : y, flipsColumns ? stored.width - 1 - x : x);
  return upright;
}

Picture Picture::decode(Bytes contents) {
  require(isPicture(contents), "it is neither a JPEG nor a PNG file; save it as one of those");
  if (!isJpeg(contents))
    return decodePng(contents);
  const auto *data = reinterpret_cast<const uint8_t *>(contents.data());
  return turnUpright(decodeJpeg(data, contents.size()), readOrientation(data, contents.size()));
}

} // namespace nncc::io
