#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "shardline/image/codecs/orientation.h"
#include "shardline/image/image.h"
#include "shardline/image/rendering.h"

namespace shardline::image {

// What a file says of itself, before any memory is taken for its pixels.
struct Header {
  Size size;                     // As stored, before orientation. Within the limits.
  std::uint64_t peak_bytes = 0;  // The most that decoding holds at once, its result included.
};

struct Decoded {
  Pixels pixels;  // Any transparency is laid on the background.
  int orientation = kUpright;
  Losses losses = {};
  bool has_its_bands = false;  // Otherwise they are yet to be chosen.
  bool is_as_stored = false;   // The file is a PlainPng of just these pixels.
};

// A kind of file. Its functions throw BadImage, or kEnvironment if this machine lacks the library.
struct Codec {
  std::string_view name;
  Header (*read_header)(std::string_view file);
  // The first picture, checked to its last byte.
  Decoded (*decode)(std::string_view file, const Rendering& rendering);
  std::string (*version)();  // Null for a decoder that is our own.
};

template <typename Reader>
constexpr Codec CodecOf(std::string_view name, std::string (*version)()) {
  return {name, [](std::string_view file) { return Reader(file).header(); },
          [](std::string_view file, const Rendering& how) { return Reader(file).Decode(how); },
          version};
}

extern const Codec kJpegCodec;
extern const Codec kPngCodec;
extern const Codec kWebpCodec;
extern const Codec kGifCodec;
extern const Codec kBmpCodec;
extern const Codec kTiffCodec;
extern const Codec kHeicCodec;
extern const Codec kAvifCodec;
extern const Codec kPnmCodec;

// Throws BadImage for a size that is empty or past the limits.
Size CheckedSize(std::int64_t width, std::int64_t height);

Pixels BlankPixels(Size size, int channels);

using Palette = std::array<Colour, 256>;

void Fill(Pixels& rgb, Colour colour);

inline std::uint8_t Over(unsigned background, unsigned value, unsigned alpha) {
  return (value * alpha + background * (255 - alpha) + 127) / 255;
}

// What the last channel means. Premultiplied colours are already darkened by it.
enum class Alpha : std::uint8_t { kStraight, kPremultiplied, kIgnored };

// Takes the alpha channel away, if there is one. Grey stays grey, unless the background is not.
void LayOn(Colour background, Pixels& pixels, Alpha kind = Alpha::kStraight);

// For a file that ends before its picture does.
BadImage Truncated(std::string_view format);
BadImage Corrupt(std::string_view format, std::string_view cause);
BadImage Unsupported(std::string_view what);

// The codec for a file, told by its content alone. Throws a BadImage that says what the file
// seems to be instead, or that it is past the limit on bytes.
const Codec& Sniff(std::string_view file);

bool LooksLikeImage(std::string_view bytes);

}  // namespace shardline::image
