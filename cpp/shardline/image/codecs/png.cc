#include <png.h>
#include <zlib.h>

#include <cstring>
#include <new>

#include "shardline/image/bytes.h"
#include "shardline/image/codecs/raster.h"
#include "shardline/image/encode.h"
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

class PngState {
 public:
  using Create = png_structp (*)(const char*, void*, png_error_ptr, png_error_ptr);

  explicit PngState(Create create)
      : png(create(PNG_LIBPNG_VER_STRING, nullptr, ThrowPngError, IgnorePngWarning)),
        info(png_create_info_struct(png)),
        reading_(create == png_create_read_struct) {
    if (info == nullptr) throw std::bad_alloc();
  }
  ~PngState() {
    reading_ ? png_destroy_read_struct(&png, &info, nullptr)
             : png_destroy_write_struct(&png, &info);
  }
  PngState(const PngState&) = delete;
  PngState& operator=(const PngState&) = delete;

  png_structp png;
  png_infop info;

 private:
  bool reading_;
};

class PngReader : PngState {
 public:
  explicit PngReader(std::string_view file) : PngState(png_create_read_struct), unread_(file) {
    png_set_read_fn(png, &unread_, Read);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // CheckedSize names ours.
    // Text and profiles are of no use here, and may inflate enormously.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, Unsigned("eXIf"), 1);
    png_read_info(png, info);
    size_ = CheckedSize(png_get_image_width(png, info), png_get_image_height(png, info));

    constexpr std::uint64_t kBestDeflateRatio = 1032;
    const std::uint64_t bits = png_get_bit_depth(png, info) * png_get_channels(png, info);
    if (Area(size_) * bits / 8 > kBestDeflateRatio * file.size()) throw Truncated("PNG");

    png_set_expand(png);
    passes_ = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  }

  Header header() const {
    return {size_, Area(size_) * png_get_channels(png, info) * (IsWide() ? 3 : 1)};
  }

  Decoded Decode(const Rendering& rendering) {
    const int channels = png_get_channels(png, info);
    Pixels pixels = BlankPixels(size_, channels * (IsWide() ? 2 : 1));
    const OutputLines rows{pixels.data.data(), RowsOf(pixels).stride};
    for (int pass = 0; pass < passes_; ++pass) {
      for (int y = 0; y < size_.height; ++y) png_read_row(png, rows[y], nullptr);
    }
    png_read_end(png, info);
    if (!IsWide()) LayOn(rendering.background, pixels);
    Decoded decoded =
        IsWide() ? Narrow(pixels.data, channels, rendering) : Decoded{std::move(pixels)};

    png_uint_32 length = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png, info, &length, &exif);
    decoded.orientation = ExifOrientation({reinterpret_cast<const char*>(exif), length});
    return decoded;
  }

 private:
  bool IsWide() const { return png_get_bit_depth(png, info) == 16; }

  Decoded Narrow(const std::vector<std::uint8_t>& bytes, int channels,
                 const Rendering& rendering) const {
    const Alpha alpha = channels % 2 == 0 ? Alpha::kStraight : Alpha::kIgnored;
    // Its bands are chosen afterwards, as an 8-bit picture's are.
    const Rendering all_bands{rendering.range, {}, rendering.background};
    Raster raster(size_, {channels, channels < 3 ? 1 : 3, alpha, {0, 65'535}}, all_bands);
    const std::uint8_t* in = bytes.data();
    for (std::size_t pixel = 0; pixel < Area(size_); ++pixel) {
      for (int band = 0; band < channels; ++band, in += 2)
        raster.Set(pixel, band, (in[0] << 8) | in[1]);
    }
    Decoded decoded = std::move(raster).Finish();
    decoded.has_its_bands = false;
    return decoded;
  }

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

void AppendPngBytes(png_structp png, png_bytep bytes, std::size_t length) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), length);
}

}  // namespace

const Codec kPngCodec = CodecOf<PngReader>(
    "png", [] { return std::string(png_get_libpng_ver(nullptr)) + " with zlib " + zlibVersion(); });

std::string EncodePng(const Pixels& pixels) {
  std::string file;
  const PngState state(png_create_write_struct);
  png_set_write_fn(state.png, &file, AppendPngBytes, [](png_structp) {});
  png_set_IHDR(state.png, state.info, pixels.size.width, pixels.size.height, 8,
               pixels.channels == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_set_compression_level(state.png, 4);  // Higher levels cost much time for little.
  png_write_info(state.png, state.info);
  const InputLines rows = RowsOf(pixels);
  for (int y = 0; y < pixels.size.height; ++y) png_write_row(state.png, rows[y]);
  png_write_end(state.png, nullptr);
  return file;
}

}  // namespace shardline::image
