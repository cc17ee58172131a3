#include <libheif/heif.h>

#include <algorithm>
#include <memory>
#include <new>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/image/bytes.h"
#include "shardline/image/codecs/decoder.h"
#include "shardline/image/codecs/shared_library.h"

namespace shardline::image {
namespace {

struct Libheif {
  SharedLibrary library{{"HEIC or AVIF", {"libheif.so.1"}, "SHARDLINE_LIBHEIF", "libheif1"}};
  SHARDLINE_IMPORT(heif_context_alloc);
  SHARDLINE_IMPORT(heif_context_free);
  SHARDLINE_IMPORT(heif_context_get_primary_image_handle);
  SHARDLINE_IMPORT(heif_context_read_from_memory_without_copy);
  SHARDLINE_IMPORT(heif_context_set_max_decoding_threads);
  SHARDLINE_IMPORT(heif_decode_image);
  SHARDLINE_IMPORT(heif_get_version);
  SHARDLINE_IMPORT(heif_have_decoder_for_format);
  SHARDLINE_IMPORT(heif_image_get_bits_per_pixel);
  SHARDLINE_IMPORT(heif_image_get_height);
  SHARDLINE_IMPORT(heif_image_get_plane_readonly);
  SHARDLINE_IMPORT(heif_image_get_width);
  SHARDLINE_IMPORT(heif_image_handle_get_height);
  SHARDLINE_IMPORT(heif_image_handle_get_width);
  SHARDLINE_IMPORT(heif_image_handle_has_alpha_channel);
  SHARDLINE_IMPORT(heif_image_handle_is_premultiplied_alpha);
  SHARDLINE_IMPORT(heif_image_handle_release);
  SHARDLINE_IMPORT(heif_image_release);
  SHARDLINE_IMPORT(heif_init);

  // Loads the plugins. One that fails matters only if a picture needs it.
  Libheif() { heif_init(nullptr); }
};

const Libheif& Heif() {
  static const Libheif library;
  return library;
}

void CheckHeif(heif_error error) {
  const std::string_view message = TrimSpace(error.message != nullptr ? error.message : "");
  switch (error.code) {
    case heif_error_Ok:
      return;
    case heif_error_Unsupported_feature:
    case heif_error_Unsupported_filetype:
      throw Unsupported(fmt::format("this kind of HEIF ({})", message));
    case heif_error_Memory_allocation_error:
      if (error.subcode != heif_suberror_Security_limit_exceeded) throw std::bad_alloc();
      throw BadImage(reason::kTooLarge, Printable(message));
    default:
      throw Corrupt("HEIF", message);
  }
}

// A decoder may fill in for data that is missing, so we look at the boxes' lengths ourselves.
void CheckBoxesAreWhole(std::string_view file) {
  const auto word = [&](std::uint64_t at) { return IntegerAt(file, at, 4, ByteOrder::kBig); };
  for (std::uint64_t at = 0; Holds(file, at, 8);) {
    const std::uint64_t length =
        word(at) == 1 ? std::uint64_t{word(at + 8)} << 32 | word(at + 12) : word(at);
    if (length < 8) return;  // It runs to the end of the file.
    if (!Holds(file, at, length)) {
      // Phones append data of their own, which is no box.
      if (HasAt(file, at + 4, "mdat") || HasAt(file, at + 4, "meta")) throw Truncated("HEIF");
      return;
    }
    at += length;
  }
}

void RequireDecoder(heif_compression_format format) {
  if (Heif().heif_have_decoder_for_format(format) != 0) return;
  const bool avif = format == heif_compression_AV1;
  throw Error(ErrorKind::kEnvironment,
              "this machine's libheif has no decoder for {} images. Run `sudo apt-get install {}`",
              avif ? "AVIF" : "HEIC", avif ? "libheif-plugin-dav1d" : "libheif-plugin-libde265");
}

// libheif applies the container's rotation and mirroring. The standard says to ignore EXIF's.
template <heif_compression_format kFormat>
class HeifReader {
 public:
  explicit HeifReader(std::string_view file)
      : context_(Heif().heif_context_alloc(), Heif().heif_context_free),
        handle_(nullptr, Heif().heif_image_handle_release) {
    RequireDecoder(kFormat);
    CheckBoxesAreWhole(file);
    Heif().heif_context_set_max_decoding_threads(context_.get(), 0);  // Each image has a thread.
    CheckHeif(Heif().heif_context_read_from_memory_without_copy(context_.get(), file.data(),
                                                                file.size(), nullptr));
    heif_image_handle* handle = nullptr;
    CheckHeif(Heif().heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
    size_ = CheckedSize(Heif().heif_image_handle_get_width(handle),
                        Heif().heif_image_handle_get_height(handle));
  }

  // The decoder's planes, libheif's copies as it converts and turns them, and our own.
  Header header() const { return {size_, Area(size_) * 16}; }

  Decoded Decode(const Rendering& rendering) const {
    const bool alpha = Heif().heif_image_handle_has_alpha_channel(handle_.get()) != 0;
    heif_image* image = nullptr;
    CheckHeif(Heif().heif_decode_image(
        handle_.get(), &image, heif_colorspace_RGB,
        alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB, nullptr));
    const std::unique_ptr<heif_image, void (*)(const heif_image*)> owner(image,
                                                                         Heif().heif_image_release);
    Pixels pixels = Copy(image, alpha ? 4 : 3);
    const bool premultiplied = Heif().heif_image_handle_is_premultiplied_alpha(handle_.get()) != 0;
    LayOn(rendering.background, pixels, premultiplied ? Alpha::kPremultiplied : Alpha::kStraight);
    return {std::move(pixels)};
  }

 private:
  static Pixels Copy(const heif_image* image, int channels) {
    constexpr heif_channel kPlane = heif_channel_interleaved;
    int stride = 0;
    const std::uint8_t* row = Heif().heif_image_get_plane_readonly(image, kPlane, &stride);
    if (row == nullptr || Heif().heif_image_get_bits_per_pixel(image, kPlane) != 8 * channels) {
      throw Unsupported("this HEIF's bit depth");
    }
    Pixels pixels = BlankPixels(CheckedSize(Heif().heif_image_get_width(image, kPlane),
                                            Heif().heif_image_get_height(image, kPlane)),
                                channels);
    for (auto out = pixels.data.begin(); out != pixels.data.end(); row += stride) {
      out = std::copy_n(row, pixels.size.width * channels, out);
    }
    return pixels;
  }

  std::unique_ptr<heif_context, void (*)(heif_context*)> context_;
  std::unique_ptr<heif_image_handle, void (*)(const heif_image_handle*)> handle_;
  Size size_;
};

std::string HeifVersion() {
  return VersionIfPresent([] { return std::string(Heif().heif_get_version()); });
}

}  // namespace

const Codec kHeicCodec = CodecOf<HeifReader<heif_compression_HEVC>>("heic", HeifVersion);
const Codec kAvifCodec = CodecOf<HeifReader<heif_compression_AV1>>("avif", HeifVersion);

}  // namespace shardline::image
