#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "shardline/image/image.h"
#include "shardline/image/orientation.h"

namespace shardline::image {

// What a file says of itself, before any memory is taken for its pixels.
struct Header {
  Size size;                     // As stored, before orientation. Within the limits.
  std::uint64_t peak_bytes = 0;  // The most that decoding holds at once, its result included.
};

struct Decoded {
  Pixels pixels;  // Any transparency is laid on white.
  int orientation = kUpright;
};

// A kind of file. Its functions throw BadImage, or kEnvironment if this machine lacks the library.
struct Codec {
  std::string_view name;
  Header (*read_header)(std::string_view file);
  Decoded (*decode)(std::string_view file);  // The first picture, checked to its last byte.
  std::string (*version)();                  // Null for a decoder that is our own.
};

extern const Codec kJpegCodec;
extern const Codec kPngCodec;
extern const Codec kWebpCodec;
extern const Codec kGifCodec;
extern const Codec kBmpCodec;
extern const Codec kTiffCodec;
extern const Codec kHeicCodec;
extern const Codec kAvifCodec;

// Throws BadImage for a size that is empty or past the limits.
Size CheckedSize(std::int64_t width, std::int64_t height);

Pixels BlankPixels(Size size, int channels);

using Colour = std::array<std::uint8_t, 3>;
using Palette = std::array<Colour, 256>;

void Fill(Pixels& rgb, Colour colour);

inline std::uint8_t OnWhite(unsigned value, unsigned alpha) {
  return (value * alpha + 255 * (255 - alpha) + 127) / 255;
}

// What the last channel means. Premultiplied colours are already darkened by it.
enum class Alpha : std::uint8_t { kStraight, kPremultiplied, kIgnored };

// Turns grey with alpha into grey, and RGBA into RGB, in place. Others stay as they are.
void LayOnWhite(Pixels& pixels, Alpha kind = Alpha::kStraight);

// For a file that ends before its picture does.
BadImage Truncated(std::string_view format);
BadImage Corrupt(std::string_view format, std::string_view cause);
BadImage Unsupported(std::string_view what);

}  // namespace shardline::image
