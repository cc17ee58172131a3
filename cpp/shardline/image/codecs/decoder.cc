#include "shardline/image/codecs/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/image/bytes.h"

namespace shardline::image {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view magic;
  std::string_view name;
};

constexpr auto kOtherImageFormats = std::to_array<Signature>({
    {"\xff\x0a", "JPEG XL"},
    {"\0\0\0\x0cJXL "sv, "JPEG XL"},
    {"\0\0\0\x0cjP  "sv, "JPEG 2000"},
    {"\xff\x4f\xff\x51", "JPEG 2000"},
    {"8BPS", "Photoshop files"},
    {"%PDF", "PDF"},
    {"\0\0\1\0"sv, "Windows icons"},
    {"v/1\x01", "OpenEXR"},
    {"#?RADIANCE", "Radiance HDR"},
    {"SIMPLE  =", "FITS"},
    {"qoif", "QOI"},
});

// HEIC and AVIF share a container with video. Its first box lists the brands that it conforms to.
const Codec* SniffBrands(std::string_view file) {
  const std::size_t end = std::min<std::size_t>(IntegerAt(file, 0, 4, ByteOrder::kBig), 256);
  const Codec* codec = nullptr;
  for (std::size_t at = 8; at + 4 <= std::min(end, file.size()); at += 4) {
    const std::string_view brand = file.substr(at, 4);
    if (brand == "avif" || brand == "avis") return &kAvifCodec;
    if (brand.starts_with("hei") || brand.starts_with("hev") || brand == "mif1")
      codec = &kHeicCodec;
  }
  return codec;
}

const Codec* FindCodec(std::string_view file) {
  if (file.starts_with("\xff\xd8")) return &kJpegCodec;
  if (file.starts_with("\x89PNG")) return &kPngCodec;
  if (file.starts_with("RIFF") && HasAt(file, 8, "WEBP")) return &kWebpCodec;
  if (file.starts_with("GIF87a") || file.starts_with("GIF89a")) return &kGifCodec;
  // Two letters are weak evidence, so the size of the second header must be small too.
  if (file.starts_with("BM") && IntegerAt(file, 14, 4, ByteOrder::kLittle) < 256) return &kBmpCodec;
  const auto has_one_of = [&](std::size_t at, std::string_view bytes) {
    return at < file.size() && bytes.find(file[at]) != std::string_view::npos;
  };
  if (file.starts_with('P') && has_one_of(1, "2356") && has_one_of(2, " \t\r\n") &&
      has_one_of(3, " \t\r\n#0123456789"))
    return &kPnmCodec;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (file.starts_with(magic)) return &kTiffCodec;
  }
  return HasAt(file, 4, "ftyp") ? SniffBrands(file) : nullptr;
}

// Says what a file that no codec claims seems to be.
BadImage Diagnose(std::string_view file) {
  if (file.empty()) return {reason::kEmpty, "the file is empty; fetch it again"};
  const std::string start = AsciiLower(file.substr(0, 1024));
  const auto mentions = [&](std::string_view text) {
    return start.find(text) != std::string::npos;
  };
  if (start.find_first_not_of('\0') == std::string::npos) {
    return {reason::kZeros, "the file has zeros where an image should be; fetch it again"};
  }
  if (mentions("<!doctype html") || mentions("<html") || mentions("<head") || mentions("<body")) {
    return {reason::kHtml, "the file is a web page, as a failed download leaves; fetch it again"};
  }
  if (start.starts_with("version https://git-lfs")) {
    return {reason::kNotAnImage, "the file is a Git LFS pointer; run `git lfs pull`"};
  }
  if (mentions("<svg")) return Unsupported("SVG");
  if (HasAt(file, 128, "DICM")) return Unsupported("DICOM");
  for (const auto& [magic, name] : kOtherImageFormats) {
    if (file.starts_with(magic)) return Unsupported(name);
  }
  return {
      reason::kNotAnImage,
      fmt::format("the file is not JPEG, PNG, WebP, GIF, BMP, TIFF, PNM, HEIC or AVIF; it begins "
                  "\"{}\"",
                  Printable(file.substr(0, 16)))};
}

}  // namespace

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

bool LooksLikeImage(std::string_view bytes) { return FindCodec(bytes) != nullptr; }

const Codec& Sniff(std::string_view file) {
  if (file.size() > kMaxFileBytes) {
    throw BadImage(reason::kTooLarge, fmt::format("the file is past the limit of {} MB; shrink it",
                                                  kMaxFileBytes >> 20));
  }
  if (const Codec* codec = FindCodec(file)) return *codec;
  throw Diagnose(file);
}

}  // namespace shardline::image
