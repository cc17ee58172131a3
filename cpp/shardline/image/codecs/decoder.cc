#include "shardline/image/codecs/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "shardline/base/text/text.h"

namespace shardline::image {

Size CheckedSize(std::int64_t width, std::int64_t height) {
  if (width <= 0 || height <= 0) {
    throw BadImage(reason::kCorrupt,
                   fmt::format("the header gives a size of {} x {} pixels", width, height));
  }
  if (std::max(width, height) > kMaxSide ||
      static_cast<std::uint64_t>(width * height) > kMaxPixels) {
    throw BadImage(reason::kTooLarge,
                   fmt::format("{} x {} is past the limit of {} pixels (2^28) and {} a side; "
                               "shrink the image or cut it into tiles",
                               width, height, FormatCount(kMaxPixels), FormatCount(kMaxSide)));
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

Pixels BlankPixels(Size size, int channels) {
  return {size, channels, std::vector<std::uint8_t>(Area(size) * channels)};
}

void Fill(Pixels& rgb, Colour colour) {
  for (auto out = rgb.data.begin(); out != rgb.data.end();)
    out = std::ranges::copy(colour, out).out;
}

void LayOn(Colour background, Pixels& pixels, Alpha kind) {
  if (pixels.channels % 2 != 0) return;
  if (pixels.channels == 2 && !IsGrey(background)) {
    Pixels rgba = BlankPixels(pixels.size, 4);
    for (std::size_t i = 0; i < rgba.data.size(); ++i)
      rgba.data[i] = pixels.data[(i / 4 * 2) + (i % 4 / 3)];
    pixels = std::move(rgba);
  }
  const int colours = --pixels.channels;
  const std::uint8_t* in = pixels.data.data();
  std::uint8_t* out = pixels.data.data();
  for (std::size_t left = Area(pixels.size); left > 0; --left, in += colours + 1) {
    const unsigned alpha = kind == Alpha::kIgnored ? 255 : in[colours];
    for (int c = 0; c < colours; ++c) {
      *out++ = kind == Alpha::kStraight ? Over(background[c], in[c], alpha)
                                        : std::min(in[c] + Over(background[c], 0, alpha), 255);
    }
  }
  pixels.data.resize(Area(pixels.size) * colours);
}

BadImage Truncated(std::string_view format) {
  return {reason::kTruncated,
          fmt::format("the {} data ends before the picture does; fetch the file again", format)};
}

BadImage Corrupt(std::string_view format, std::string_view cause) {
  return {reason::kCorrupt, fmt::format("the {} data is damaged: {}", format, Printable(cause))};
}

BadImage Unsupported(std::string_view what) {
  return {reason::kUnsupported,
          fmt::format("cannot read {}; convert the file to JPEG or PNG", Printable(what))};
}

}  // namespace shardline::image
