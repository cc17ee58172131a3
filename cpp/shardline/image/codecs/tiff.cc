#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "shardline/base/text/text.h"
#include "shardline/image/bytes.h"
#include "shardline/image/codecs/jpeg/cmyk.h"
#include "shardline/image/codecs/raster.h"
#include "shardline/image/codecs/shared_library.h"

namespace shardline::image {
namespace {

// Before 4.5, libtiff's handlers are global and are told nothing of the file.
thread_local std::string tiff_complaint;

void NoteTiffError(const char* /*module*/, const char* format, va_list arguments) {
  if (!tiff_complaint.empty()) return;
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  tiff_complaint = text.data();
}

// Most warnings are about unknown tags, but these decoders only warn of lost data.
void NoteTiffWarning(const char* module, const char* format, va_list arguments) {
  const std::string_view source = module != nullptr ? module : "";
  if (source == "JPEGLib" || source.starts_with("Fax")) NoteTiffError(module, format, arguments);
}

struct Libtiff {
  SharedLibrary library{
      {"TIFF", {"libtiff.so.6", "libtiff.so.5"}, "SHARDLINE_LIBTIFF", "libtiff6"}};
  SHARDLINE_IMPORT(TIFFClientOpen);
  SHARDLINE_IMPORT(TIFFClose);
  SHARDLINE_IMPORT(TIFFGetFieldDefaulted);
  SHARDLINE_IMPORT(TIFFGetStrileByteCount);
  SHARDLINE_IMPORT(TIFFGetStrileOffset);
  SHARDLINE_IMPORT(TIFFGetVersion);
  SHARDLINE_IMPORT(TIFFIsTiled);
  SHARDLINE_IMPORT(TIFFNumberOfStrips);
  SHARDLINE_IMPORT(TIFFNumberOfTiles);
  SHARDLINE_IMPORT(TIFFReadEncodedStrip);
  SHARDLINE_IMPORT(TIFFReadEncodedTile);
  SHARDLINE_IMPORT(TIFFRGBAImageBegin);
  SHARDLINE_IMPORT(TIFFRGBAImageEnd);
  SHARDLINE_IMPORT(TIFFRGBAImageGet);
  SHARDLINE_IMPORT(TIFFSetErrorHandler);
  SHARDLINE_IMPORT(TIFFSetWarningHandler);
  SHARDLINE_IMPORT(TIFFStripSize64);
  SHARDLINE_IMPORT(TIFFTileSize64);

  Libtiff() {
    TIFFSetErrorHandler(NoteTiffError);
    TIFFSetWarningHandler(NoteTiffWarning);
  }
};

// Throws kEnvironment if this machine has none.
const Libtiff& Tiff() {
  static const Libtiff library;
  return library;
}

// A TIFF in memory, open at its first picture. A thread may have one at a time.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes), tiff_(nullptr, Tiff().TIFFClose) {
    const auto write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) -> toff_t {
      return static_cast<TiffFile*>(self)->bytes_.size();
    };
    tiff_complaint.clear();
    tiff_.reset(
        Tiff().TIFFClientOpen("TIFF", "r", this, Read, write, Seek, close, size, nullptr, nullptr));
    if (!tiff_) Check(false);
    // A tag that libtiff could do without is no reason to refuse the picture.
    tiff_complaint.clear();
    ran_out_ = false;
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  // `Integer` must be the tag's own type. Zero if the tag is absent and has no default.
  template <typename Integer>
  Integer Tag(std::uint32_t tag) const {
    Integer value = 0;
    Tiff().TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  bool IsTiled() const { return Tiff().TIFFIsTiled(get()) != 0; }
  bool IsPlanar() const {
    return Tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  }

  // Of one strip or tile.
  std::uint64_t PieceBytes() const {
    return IsTiled() ? Tiff().TIFFTileSize64(get()) : Tiff().TIFFStripSize64(get());
  }

  // Throws BadImage unless the picture's strips or tiles all lie within the file.
  void CheckDataIsWhole() const {
    const std::uint32_t pieces =
        IsTiled() ? Tiff().TIFFNumberOfTiles(get()) : Tiff().TIFFNumberOfStrips(get());
    if (pieces > bytes_.size()) throw Truncated("TIFF");
    for (std::uint32_t i = 0; i < pieces; ++i) {
      if (!Holds(bytes_, Tiff().TIFFGetStrileOffset(get(), i),
                 Tiff().TIFFGetStrileByteCount(get(), i))) {
        throw Truncated("TIFF");
      }
    }
  }

  // Throws BadImage if a call to libtiff failed, or complained of the picture's data.
  void Check(bool succeeded) const {
    if (succeeded && tiff_complaint.empty()) return;
    throw ran_out_ ? Truncated("TIFF") : Corrupt("TIFF", tiff_complaint);
  }

 private:
  static tmsize_t Read(thandle_t handle, void* out, tmsize_t length) {
    auto& file = *static_cast<TiffFile*>(handle);
    const std::size_t read = file.position_ < file.bytes_.size()
                                 ? file.bytes_.copy(static_cast<char*>(out), length, file.position_)
                                 : 0;
    file.position_ += read;
    file.ran_out_ |= std::cmp_less(read, length);
    return static_cast<tmsize_t>(read);
  }

  static toff_t Seek(thandle_t handle, toff_t offset, int whence) {
    auto& file = *static_cast<TiffFile*>(handle);
    if (whence == SEEK_CUR) offset += file.position_;
    if (whence == SEEK_END) offset += file.bytes_.size();
    return file.position_ = offset;
  }

  std::string_view bytes_;
  std::uint64_t position_ = 0;
  bool ran_out_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
};

// What the sample after the colours is. libtiff takes any for alpha, but it may be infrared.
Alpha AlphaOf(const TiffFile& file) {
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  Tiff().TIFFGetFieldDefaulted(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  if (count == 0 || kinds[0] == EXTRASAMPLE_UNSPECIFIED) return Alpha::kIgnored;
  return kinds[0] == EXTRASAMPLE_UNASSALPHA ? Alpha::kStraight : Alpha::kPremultiplied;
}

// Strips are tiles as wide as the picture. Each holds all the bands, or else one.
template <typename Sample>
Decoded ReadPieces(const TiffFile& file, Size size, SampleLayout layout,
                   const Rendering& rendering) {
  using Limits = std::numeric_limits<Sample>;
  layout.range = {static_cast<double>(Limits::lowest()), static_cast<double>(Limits::max())};
  layout.needs_range = sizeof(Sample) >= 4;
  Raster raster(size, layout, rendering);
  const bool tiled = file.IsTiled();
  const std::size_t width = tiled ? file.Tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : size.width;
  const std::size_t height =
      file.Tag<std::uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  const int together = file.IsPlanar() ? 1 : layout.bands;
  if (width == 0 || height == 0) throw Corrupt("TIFF", "its strips or tiles have no size");
  const auto read = tiled ? Tiff().TIFFReadEncodedTile : Tiff().TIFFReadEncodedStrip;
  std::vector<Sample> piece(file.PieceBytes() / sizeof(Sample));

  std::uint32_t number = 0;
  for (int first_band = 0; first_band < layout.bands; first_band += together) {
    for (std::size_t top = 0; std::cmp_less(top, size.height); top += height) {
      for (std::size_t left = 0; std::cmp_less(left, size.width); left += width) {
        const std::size_t rows = std::min(height, size.height - top);
        const std::size_t columns = std::min(width, size.width - left);
        const tmsize_t got =
            read(file.get(), number++, piece.data(), piece.size() * sizeof(Sample));
        file.Check(got >= 0 &&
                   std::cmp_greater_equal(got, rows * width * together * sizeof(Sample)));
        for (std::size_t i = 0; i < rows * columns; ++i) {
          const std::size_t y = i / columns;
          const std::size_t x = i % columns;
          for (int band = 0; band < together; ++band) {
            raster.Set(((top + y) * size.width) + left + x, first_band + band,
                       piece[(((y * width) + x) * together) + band]);
          }
        }
      }
    }
  }
  return std::move(raster).Finish();
}

// For TIFFs that libtiff's RGBA interface would get wrong: signed, wide, or of many bands. Nothing
// for a picture that is better left to that interface.
std::optional<Decoded> DecodeSamples(const TiffFile& file, Size size, const Rendering& rendering) {
  constexpr int kMostBands = 1024;
  const int bits = file.Tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const int format = file.Tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
  std::uint16_t photometric = PHOTOMETRIC_PALETTE;
  Tiff().TIFFGetFieldDefaulted(file.get(), TIFFTAG_PHOTOMETRIC, &photometric);
  const SampleLayout layout{.bands = file.Tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL),
                            .colours = photometric == PHOTOMETRIC_RGB ? 3 : 1,
                            .alpha = AlphaOf(file),
                            .inverted = photometric == PHOTOMETRIC_MINISWHITE};
  const int plain_bands = layout.colours + (layout.alpha == Alpha::kIgnored ? 0 : 1);
  if (photometric > PHOTOMETRIC_RGB || layout.bands < plain_bands || layout.bands > kMostBands)
    return std::nullopt;
  const bool is_signed = format == SAMPLEFORMAT_INT;
  const bool is_float = format == SAMPLEFORMAT_IEEEFP;
  if (format > SAMPLEFORMAT_IEEEFP) return std::nullopt;
  if (is_float && bits == 32) return ReadPieces<float>(file, size, layout, rendering);
  if (is_float && bits == 64) return ReadPieces<double>(file, size, layout, rendering);
  if (is_float) return std::nullopt;
  if (is_signed && bits == 8) return ReadPieces<std::int8_t>(file, size, layout, rendering);
  if (is_signed && bits == 16) return ReadPieces<std::int16_t>(file, size, layout, rendering);
  if (is_signed && bits == 32) return ReadPieces<std::int32_t>(file, size, layout, rendering);
  if (bits == 32) return ReadPieces<std::uint32_t>(file, size, layout, rendering);
  if (bits == 16) return ReadPieces<std::uint16_t>(file, size, layout, rendering);
  if (bits == 8 && layout.bands > plain_bands)
    return ReadPieces<std::uint8_t>(file, size, layout, rendering);
  return std::nullopt;
}

static_assert(std::endian::native == std::endian::little, "libtiff's words are read as RGBA bytes");

// Copies a strip or tile of grey samples to premultiplied RGBA. libtiff's own routines forget to
// premultiply at 8 bits, and at 16 they drop alpha and lose their place in a clipped tile.
template <typename Sample>
void PutGrey(TIFFRGBAImage* image, std::uint32_t* out, std::uint32_t /*x*/, std::uint32_t /*y*/,
             std::uint32_t width, std::uint32_t height, std::int32_t skip_in, std::int32_t skip_out,
             unsigned char* in) {
  const std::ptrdiff_t pixel_bytes = image->samplesperpixel * sizeof(Sample);
  const auto sample = [&](int index) -> unsigned {
    Sample value = 0;
    std::memcpy(&value, in + index * sizeof(Sample), sizeof(Sample));
    return sizeof(Sample) == 1 ? value : (value + 128) / 257;
  };
  const bool has_alpha = image->alpha != 0 && image->samplesperpixel > 1;
  for (; height > 0; --height, in += skip_in * pixel_bytes, out += skip_out) {
    for (std::uint32_t x = 0; x < width; ++x, in += pixel_bytes) {
      const unsigned alpha = has_alpha ? sample(1) : 255;
      unsigned grey = image->photometric == PHOTOMETRIC_MINISWHITE ? 255 - sample(0) : sample(0);
      if (image->alpha == EXTRASAMPLE_UNASSALPHA) grey = (grey * alpha + 127) / 255;
      *out++ = grey * 0x010101 | alpha << 24;
    }
  }
}

// Copies ink as it is, so that the file's colour profile can be applied afterwards.
void PutInk(TIFFRGBAImage* image, std::uint32_t* out, std::uint32_t /*x*/, std::uint32_t /*y*/,
            std::uint32_t width, std::uint32_t height, std::int32_t skip_in, std::int32_t skip_out,
            unsigned char* in) {
  const std::ptrdiff_t pixel_bytes = image->samplesperpixel;
  for (; height > 0; --height, in += skip_in * pixel_bytes, out += skip_out) {
    for (std::uint32_t x = 0; x < width; ++x, in += pixel_bytes) std::memcpy(out++, in, 4);
  }
}

class TiffReader {
 public:
  explicit TiffReader(std::string_view bytes)
      : file_(bytes),
        size_(CheckedSize(file_.Tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH),
                          file_.Tag<std::uint32_t>(TIFFTAG_IMAGELENGTH))) {
    file_.CheckDataIsWhole();
    if ((file_.Tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0) {
      throw Unsupported("a TIFF that starts with a thumbnail, as camera raw files do");
    }
    const std::uint64_t piece = file_.PieceBytes();
    constexpr std::uint64_t kSlack = 64 << 20;  // A small picture may sit in a large tile.
    const std::uint64_t bands =
        std::clamp<int>(file_.Tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL), 2, 32);
    if (piece > 8 * bands * Area(size_) + kSlack)
      throw Corrupt("TIFF", "a tile dwarfs the picture");
    peak_bytes_ = Area(size_) * 4 + piece * (file_.IsPlanar() ? 4 : 1) + bytes.size();
  }

  Header header() const { return {size_, peak_bytes_}; }

  Decoded Decode(const Rendering& rendering) const {
    std::optional<Decoded> decoded = DecodeSamples(file_, size_, rendering);
    if (!decoded) decoded.emplace(DecodeAsRgba(rendering.background));
    const int orientation = file_.Tag<std::uint16_t>(TIFFTAG_ORIENTATION);
    decoded->orientation = orientation >= 1 && orientation <= 8 ? orientation : kUpright;
    return *std::move(decoded);
  }

 private:
  Pixels DecodeAsRgba(Colour background) const {
    TIFFRGBAImage image{};
    std::array<char, 1024> refusal{};
    if (Tiff().TIFFRGBAImageBegin(&image, file_.get(), /*stoponerr=*/1, refusal.data()) == 0) {
      throw Unsupported(fmt::format("this kind of TIFF ({})", refusal.data()));
    }
    const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> owner(&image,
                                                                         Tiff().TIFFRGBAImageEnd);
    // libtiff can mirror but not turn, so it is told to do neither.
    image.req_orientation = image.orientation = ORIENTATION_TOPLEFT;
    const bool grey = image.photometric <= PHOTOMETRIC_MINISBLACK;
    if (grey && image.isContig != 0) {
      if (image.bitspersample == 8) image.put.contig = PutGrey<std::uint8_t>;
      if (image.bitspersample == 16) image.put.contig = PutGrey<std::uint16_t>;
    }
    const bool ink = image.photometric == PHOTOMETRIC_SEPARATED && image.isContig != 0;
    if (ink) image.put.contig = PutInk;

    Pixels pixels = BlankPixels(size_, 4);
    file_.Check(Tiff().TIFFRGBAImageGet(&image,
                                        reinterpret_cast<std::uint32_t*>(pixels.data.data()),
                                        size_.width, size_.height) != 0);
    if (ink) CmykToRgb(pixels, Ink::kPlain, ColourProfile());
    const bool has_alpha = AlphaOf(file_) != Alpha::kIgnored;
    LayOn(background, pixels, has_alpha ? Alpha::kPremultiplied : Alpha::kIgnored);
    if (grey && (!has_alpha || IsGrey(background))) KeepFirstChannel(pixels);
    return pixels;
  }

  std::string_view ColourProfile() const {
    std::uint32_t length = 0;
    const char* profile = nullptr;
    Tiff().TIFFGetFieldDefaulted(file_.get(), TIFFTAG_ICCPROFILE, &length, &profile);
    return {profile, length};
  }

  static void KeepFirstChannel(Pixels& pixels) {
    const std::size_t count = Area(pixels.size);
    for (std::size_t i = 0; i < count; ++i) pixels.data[i] = pixels.data[i * pixels.channels];
    pixels.data.resize(count);
    pixels.channels = 1;
  }

  TiffFile file_;
  Size size_;
  std::uint64_t peak_bytes_ = 0;
};

// The first line of libtiff's banner ends with the number.
std::string TiffVersion() {
  const std::string_view line = SplitText(Tiff().TIFFGetVersion(), '\n').front();
  return std::string(SplitText(line, ' ').back());
}

}  // namespace

const Codec kTiffCodec = CodecOf<TiffReader>("tiff", [] { return VersionIfPresent(TiffVersion); });

}  // namespace shardline::image
