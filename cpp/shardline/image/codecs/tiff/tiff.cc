#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <utility>

#include "shardline/base/text/text.h"
#include "shardline/image/codecs/decoder.h"
#include "shardline/image/codecs/jpeg/cmyk.h"
#include "shardline/image/codecs/tiff/tiff_file.h"

namespace shardline::image {
namespace {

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
    const std::uint64_t piece = Tiff().TIFFIsTiled(file_.get()) != 0
                                    ? Tiff().TIFFTileSize64(file_.get())
                                    : Tiff().TIFFStripSize64(file_.get());
    constexpr std::uint64_t kSlack = 64 << 20;  // A small picture may sit in a large tile.
    const std::uint64_t bands =
        std::clamp<int>(file_.Tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL), 2, 32);
    if (piece > 8 * bands * Area(size_) + kSlack)
      throw Corrupt("TIFF", "a tile dwarfs the picture");
    const bool planar = file_.Tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    peak_bytes_ = Area(size_) * 4 + piece * (planar ? 4 : 1) + bytes.size();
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
