#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "shardline/image/codecs/decoder.h"

namespace shardline::image {

// How a file's samples are to be understood.
struct SampleLayout {
  int bands = 1;                  // Alpha included.
  int colours = 1;                // The first one or three are shown by default.
  Alpha alpha = Alpha::kIgnored;  // Otherwise it follows the colours.
  SampleRange range = {};         // All that a sample can hold.
  bool inverted = false;          // Zero is white.
};

// Takes samples of any depth, in any order, and keeps what the rendering shows of them.
class Raster {
 public:
  // Throws BadImage if the rendering names a band that is not there.
  Raster(Size size, const SampleLayout& layout, const Rendering& rendering);

  void Set(std::size_t pixel, int band, double sample) {
    const bool is_alpha = layout_.alpha != Alpha::kIgnored && band == layout_.colours;
    if (!is_alpha) seen_ = {std::min(seen_.low, sample), std::max(seen_.high, sample)};
    for (int channel = 0; channel < pixels_.channels; ++channel) {
      if (shown_[channel] != band) continue;
      const std::uint8_t byte = Scale(sample, is_alpha ? layout_.range : range_);
      pixels_.data[(pixel * pixels_.channels) + channel] =
          layout_.inverted && !is_alpha ? 255 - byte : byte;
    }
  }

  Decoded Finish() &&;

 private:
  // What is not a number is black.
  static std::uint8_t Scale(double sample, SampleRange range) {
    const double scaled = (sample - range.low) * 255 / (range.high - range.low);
    return scaled > 0 ? static_cast<std::uint8_t>(std::lround(std::min(scaled, 255.0))) : 0;
  }

  const SampleLayout layout_;
  const Rendering& rendering_;
  const SampleRange range_;
  std::vector<int> shown_;  // The band of each channel, from 0.
  Pixels pixels_;
  SampleRange seen_ = {std::numeric_limits<double>::max(), std::numeric_limits<double>::lowest()};
};

// For a picture whose decoder knows nothing of bands. Grey stands for three equal ones.
void ChooseBands(Pixels& pixels, const std::vector<int>& bands);

}  // namespace shardline::image
