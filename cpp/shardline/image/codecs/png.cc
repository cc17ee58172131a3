#include <png.h>
#include <zlib.h>

#include <cstring>
#include <new>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/plain_png.h"
#include "shardline/image/codecs/raster.h"
#include "shardline/image/resize/resize.h"

namespace shardline::image {
namespace {

// The exception unwinds through libpng, whose state the owner below frees.
[[noreturn]] void ThrowPngError(png_structp /*png*/, const char* message) {
  const std::string_view text = message;
  if (text == "Out of memory" || text == "insufficient memory") throw std::bad_alloc();
  throw Corrupt("PNG", text);
}

// Warnings are about chunks that do not hold the picture.
void IgnorePngWarning(png_structp /*png*/, const char* /*message*/) {}

Decoded FromSamples(Pixels samples, bool is_wide, const Rendering& rendering) {
  if (!is_wide) {
    LayOn(rendering.background, samples);
    return {std::move(samples)};
  }
  const int channels = samples.channels / 2;
  const Alpha alpha = channels % 2 == 0 ? Alpha::kStraight : Alpha::kIgnored;
  // Its bands are chosen afterwards, as an 8-bit picture's are.
  const Rendering all_bands{rendering.range, {}, rendering.background};
  Raster raster(samples.size, {channels, channels < 3 ? 1 : 3, alpha, {0, 65'535}}, all_bands);
  const std::uint8_t* in = samples.data.data();
  for (std::size_t pixel = 0; pixel < Area(samples.size); ++pixel) {
    for (int band = 0; band < channels; ++band, in += 2)
      raster.Set(pixel, band, (in[0] << 8) | in[1]);
  }
  Decoded decoded = std::move(raster).Finish();
  decoded.has_its_bands = false;
  return decoded;
}

class PngState {
 public:
  PngState()
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, ThrowPngError,
                                   IgnorePngWarning)),
        info(png_create_info_struct(png)) {
    if (info == nullptr) throw std::bad_alloc();
  }
  ~PngState() { png_destroy_read_struct(&png, &info, nullptr); }
  PngState(const PngState&) = delete;
  PngState& operator=(const PngState&) = delete;

  png_structp png;
  png_infop info;
};

class PngReader : PngState {
 public:
  explicit PngReader(std::string_view file) : unread_(file) {
    png_set_read_fn(png, &unread_, Read);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // CheckedSize names ours.
    // Text and profiles are of no use here, and may inflate enormously.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, Unsigned("eXIf"), 1);
    png_read_info(png, info);
    size_ = CheckedSize(png_get_image_width(png, info), png_get_image_height(png, info));

    const std::uint64_t bits = png_get_bit_depth(png, info) * png_get_channels(png, info);
    if (Area(size_) * bits / 8 > kBestDeflateRatio * file.size()) throw Truncated("PNG");

    png_set_expand(png);
    passes_ = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  }

  Header header() const {
    return {size_, Area(size_) * png_get_channels(png, info) * (IsWide() ? 4 : 2)};
  }

  Decoded Decode(const Rendering& rendering) {
    const int channels = png_get_channels(png, info);
    Pixels pixels = BlankPixels(size_, channels * (IsWide() ? 2 : 1));
    const OutputLines rows{pixels.data.data(), RowsOf(pixels).stride};
    for (int pass = 0; pass < passes_; ++pass) {
      for (int y = 0; y < size_.height; ++y) png_read_row(png, rows[y], nullptr);
    }
    png_read_end(png, info);
    Decoded decoded = FromSamples(std::move(pixels), IsWide(), rendering);

    png_uint_32 length = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png, info, &length, &exif);
    decoded.orientation = ExifOrientation({reinterpret_cast<const char*>(exif), length});
    return decoded;
  }

 private:
  bool IsWide() const { return png_get_bit_depth(png, info) == 16; }

  static void Read(png_structp png, png_bytep out, std::size_t length) {
    auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (length > unread.size()) throw Truncated("PNG");
    std::memcpy(out, unread.data(), length);
    unread.remove_prefix(length);
  }

  std::string_view unread_;
  Size size_;
  int passes_ = 1;
};

Decoded DecodePng(std::string_view file, const Rendering& rendering) {
  if (const std::optional<PlainPng> png = PlainPng::Of(file)) {
    Pixels samples = BlankPixels(png->size(), png->pixel_bytes());
    if (png->ReadAndCheck(samples.data.data())) {
      Decoded decoded = FromSamples(std::move(samples), png->is_wide(), rendering);
      decoded.is_as_stored = png->is_fit_to_store();
      return decoded;
    }
  }
  return PngReader(file).Decode(rendering);
}

}  // namespace

const Codec kPngCodec = {
    "png", [](std::string_view file) { return PngReader(file).header(); }, DecodePng,
    [] { return std::string(png_get_libpng_ver(nullptr)) + " with zlib " + zlibVersion(); }};

}  // namespace shardline::image
