#include "shardline/image/codecs/raster.h"

#include <fmt/core.h>

#include <utility>

namespace shardline::image {
namespace {

void RequireBands(const std::vector<int>& bands, int count) {
  if (bands.empty() || std::ranges::max(bands) <= count) return;
  throw BadImage(reason::kUnsupported,
                 fmt::format("--bands names band {}, but the image has no more than {}",
                             std::ranges::max(bands), count));
}

bool IsWide(const SampleLayout& layout) { return layout.range.high - layout.range.low > 255; }

}  // namespace

Raster::Raster(Size size, const SampleLayout& layout, const Rendering& rendering)
    : layout_(layout),
      rendering_(rendering),
      range_(IsWide(layout) ? rendering.range.value_or(layout.range) : layout.range) {
  const bool has_alpha = layout.alpha != Alpha::kIgnored;
  const bool is_grey = layout.bands == (has_alpha ? 2 : 1);
  RequireBands(rendering.bands, is_grey ? 3 : layout.bands);
  for (const int band : rendering.bands) shown_.push_back(band - 1);
  if (is_grey || shown_.empty())
    shown_ = layout.colours == 1 ? std::vector{0} : std::vector{0, 1, 2};
  if (has_alpha) shown_.push_back(layout.colours);
  pixels_ = BlankPixels(size, static_cast<int>(shown_.size()));
}

Decoded Raster::Finish() && {
  LayOn(rendering_.background, pixels_, layout_.alpha);
  Decoded decoded{.pixels = std::move(pixels_), .has_its_bands = true};
  const double used = seen_.high - seen_.low;
  if (IsWide(layout_) && !rendering_.range && used > 0 && used * 4 <= range_.high - range_.low) {
    decoded.losses = {.faint = 1, .low = seen_.low, .high = seen_.high};
  }
  const int bands = layout_.bands - (layout_.alpha == Alpha::kIgnored ? 0 : 1);
  if (rendering_.bands.empty() && bands > layout_.colours) {
    decoded.losses.thinned = 1;
    decoded.losses.bands = bands;
  }
  return decoded;
}

void ChooseBands(Pixels& pixels, const std::vector<int>& bands) {
  RequireBands(bands, 3);
  if (bands.empty() || pixels.channels == 1) return;
  std::uint8_t* out = pixels.data.data();
  for (std::size_t i = 0; i < Area(pixels.size); ++i) {
    const Colour in = {pixels.data[3 * i], pixels.data[(3 * i) + 1], pixels.data[(3 * i) + 2]};
    for (const int band : bands) *out++ = in[band - 1];
  }
  pixels.channels = static_cast<int>(bands.size());
  pixels.data.resize(Area(pixels.size) * bands.size());
}

}  // namespace shardline::image
