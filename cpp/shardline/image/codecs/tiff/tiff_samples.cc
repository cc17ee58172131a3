#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "shardline/image/codecs/raster.h"
#include "shardline/image/codecs/tiff/tiff_file.h"

namespace shardline::image {
namespace {

// Strips are tiles as wide as the picture. Each holds all the bands, or else one.
template <typename Sample>
Decoded ReadPieces(const TiffFile& file, Size size, SampleLayout layout,
                   const Rendering& rendering) {
  using Limits = std::numeric_limits<Sample>;
  layout.range = {static_cast<double>(Limits::lowest()), static_cast<double>(Limits::max())};
  layout.needs_range = sizeof(Sample) >= 4;
  Raster raster(size, layout, rendering);
  const bool tiled = Tiff().TIFFIsTiled(file.get()) != 0;
  const std::size_t width = tiled ? file.Tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : size.width;
  const std::size_t height =
      file.Tag<std::uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  const bool planar = file.Tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int together = planar ? 1 : layout.bands;
  if (width == 0 || height == 0) throw Corrupt("TIFF", "its strips or tiles have no size");
  const auto read = tiled ? Tiff().TIFFReadEncodedTile : Tiff().TIFFReadEncodedStrip;
  const std::uint64_t bytes =
      tiled ? Tiff().TIFFTileSize64(file.get()) : Tiff().TIFFStripSize64(file.get());
  std::vector<Sample> piece(bytes / sizeof(Sample));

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

}  // namespace

Alpha AlphaOf(const TiffFile& file) {
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  Tiff().TIFFGetFieldDefaulted(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  if (count == 0 || kinds[0] == EXTRASAMPLE_UNSPECIFIED) return Alpha::kIgnored;
  return kinds[0] == EXTRASAMPLE_UNASSALPHA ? Alpha::kStraight : Alpha::kPremultiplied;
}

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

}  // namespace shardline::image
