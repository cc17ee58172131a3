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
  // A band of one value is padding.
  if (rendering_.bands.empty() && unshown_.low < unshown_.high) {
    decoded.losses.thinned = 1;
    decoded.losses.bands = layout_.bands - (layout_.alpha == Alpha::kIgnored ? 0 : 1);
    seen_ = {std::min(seen_.low, unshown_.low), std::max(seen_.high, unshown_.high)};
  }
  // A few stuck pixels say nothing of the picture.
  constexpr std::uint64_t kOneStuckIn = 500;
  if (saturated_ * kOneStuckIn > measured_) {
    seen_ = {std::min(seen_.low, layout_.range.high), layout_.range.high};
  }
  if (IsWide(layout_) && seen_.low <= seen_.high) JudgeRange(decoded.losses);
  return decoded;
}

void Raster::JudgeRange(Losses& losses) const {
  const auto [low, high] = seen_;
  const bool lacks_range = layout_.needs_range && !rendering_.range;
  if (low == high && !lacks_range) return;  // It is plain in the file too.
  losses.wide = 1;
  losses.low = low;
  losses.high = high;
  if (!layout_.needs_range) losses.capacity = layout_.range.high - layout_.range.low;

  if (rendering_.range) {
    // Within a range that was asked for, a dark picture is truly dark.
    const bool is_outside = high <= range_.low || low >= range_.high || burnt_out_ * 2 > measured_;
    losses.faint = is_outside ? 1 : 0;
  } else if (is_widened_ && !lacks_range) {
    return;
  } else if (lacks_range || (high - low) * 16 <= losses.capacity) {
    losses.faint = 1;
  } else if ((std::max(high, 0.0) - std::min(low, 0.0)) * 4 <= losses.capacity) {
    losses.dim = 1;
  }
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
