#pragma once

// What this folder's tests share.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "shardline/image/codecs/decoder.h"

namespace shardline::image {

inline Pixels NoisePicture(Size size, int channels) {
  Pixels pixels = BlankPixels(size, channels);
  std::minstd_rand random(Area(size));
  for (std::uint8_t& sample : pixels.data) sample = random() >> 8;
  return pixels;
}

// Waves that differ by channel and direction, so that a shift, swap or mirror shows.
inline Pixels WavePicture(Size size, int channels) {
  Pixels pixels = BlankPixels(size, channels);
  std::uint8_t* out = pixels.data.data();
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      for (int c = 0; c < channels; ++c) *out++ = 128 + 120 * std::sin(x * 0.05 + y * 0.03 * c + c);
    }
  }
  return pixels;
}

inline double Psnr(const std::vector<std::uint8_t>& a, const std::vector<std::uint8_t>& b) {
  EXPECT_EQ(a.size(), b.size());
  double error = 1e-6;
  for (std::size_t i = 0; i < a.size(); ++i) error += (a[i] - b.at(i)) * (a[i] - b.at(i));
  return 10 * std::log10(255.0 * 255 * a.size() / error);
}

// EXPECT_THAT([&] { ... }, Refuses(reason::kTruncated));
inline auto Refuses(const char* reason) {
  return testing::Throws<BadImage>(testing::Property(&BadImage::reason, testing::StrEq(reason)));
}

}  // namespace shardline::image
