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
  bool needs_range = false;       // No picture fills `range`.
};

// Takes samples of any depth, in any order, and keeps what the rendering shows of them.
class Raster {
 public:
  // Throws BadImage if the rendering names a band that is not there.
  Raster(Size size, const SampleLayout& layout, const Rendering& rendering);

  void Set(std::size_t pixel, int band, double sample) {
    const bool is_alpha = layout_.alpha != Alpha::kIgnored && band == layout_.colours;
    bool is_shown = false;
    for (int channel = 0; channel < pixels_.channels; ++channel) {
      if (shown_[channel] != band) continue;
      const std::uint8_t byte = Scale(sample, is_alpha ? layout_.range : range_);
      pixels_.data[(pixel * pixels_.channels) + channel] =
          layout_.inverted && !is_alpha ? 255 - byte : byte;
      is_widened_ &= is_alpha || sample == byte * 257;
      is_shown = true;
    }
    if (!is_alpha) Measure(sample, is_shown);
  }

  Decoded Finish() &&;

 private:
  // What is not a number is black.
  static std::uint8_t Scale(double sample, SampleRange range) {
    const double scaled = (sample - range.low) * 255 / (range.high - range.low);
    return scaled > 0 ? static_cast<std::uint8_t>(std::lround(std::min(scaled, 255.0))) : 0;
  }

  // Scanners and maps write such values where they have no data.
  bool IsMissing(double sample) const {
    return !(std::abs(sample) < 1e30) || sample == -9999 ||
           (sample < 0 && sample == layout_.range.low);
  }

  void Measure(double sample, bool is_shown) {
    if (IsMissing(sample)) return;
    if (is_shown) {
      ++measured_;
      if (sample > far_above_) ++burnt_out_;
      if (sample == layout_.range.high) {
        ++saturated_;
        return;
      }
    }
    SampleRange& seen = is_shown ? seen_ : unshown_;
    seen = {std::min(seen.low, sample), std::max(seen.high, sample)};
  }

  void JudgeRange(Losses& losses) const;

  static constexpr SampleRange kNoSamples = {std::numeric_limits<double>::max(),
                                             std::numeric_limits<double>::lowest()};

  const SampleLayout layout_;
  const Rendering& rendering_;
  const SampleRange range_;
  std::vector<int> shown_;  // The band of each channel, from 0.
  Pixels pixels_;

  const double far_above_ = range_.high + (3 * (range_.high - range_.low));
  SampleRange seen_ = kNoSamples;  // All but the saturated.
  SampleRange unshown_ = kNoSamples;
  std::uint64_t measured_ = 0;
  std::uint64_t saturated_ = 0;
  std::uint64_t burnt_out_ = 0;
  bool is_widened_ = true;  // From 8 bits, so that narrowing it loses nothing.
};

// For a picture whose decoder knows nothing of bands. Grey stands for three equal ones.
void ChooseBands(Pixels& pixels, const std::vector<int>& bands);

}  // namespace shardline::image
