#include <algorithm>
#include <cstring>

#include "shardline/image/augment/kernels.h"

namespace shardline::image::augment {
namespace {

// Rounds down, as Pillow does.
std::uint8_t Enhanced(int sample, int dull, Factor factor) {
  return std::clamp(dull + ((sample - dull) * factor >> kFactorBits), 0, 255);
}

void PlainScaleAbout(std::uint8_t level, Factor factor, std::uint8_t* samples, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) samples[i] = Enhanced(samples[i], level, factor);
}

void PlainMask(std::uint8_t bits, std::uint8_t* samples, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) samples[i] &= bits;
}

void PlainSolarize(std::uint8_t threshold, std::uint8_t* samples, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) samples[i] ^= samples[i] < threshold ? 0 : 255;
}

void PlainSaturate(Factor factor, std::uint8_t* rgb, std::size_t pixels) {
  for (; pixels > 0; --pixels, rgb += 3) {
    int luma = kLumaRounding;
    for (int c = 0; c < 3; ++c) luma += rgb[c] * kLumaWeights[c] >> 8;
    for (int c = 0; c < 3; ++c) rgb[c] = Enhanced(rgb[c], luma >> 8, factor);
  }
}

void PlainSharpen(Factor factor, InputLines in, std::size_t count, std::uint8_t* out) {
  const auto across = [](const std::uint8_t* at) { return at[-3] + at[0] + at[3]; };
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint8_t* at = in.data + i;
    const int sum = across(at - in.stride) + across(at) + across(at + in.stride) + 4 * *at;
    out[i] = Enhanced(*at, (sum + 6) / 13, factor);
  }
}

Summary PlainSummarize(const std::uint8_t* rgb, std::size_t pixels) {
  Summary summary;
  for (; pixels > 0; --pixels) {
    for (ChannelSummary& channel : summary) {
      channel.least = std::min(channel.least, *rgb);
      channel.most = std::max(channel.most, *rgb);
      channel.sum += *rgb++;
    }
  }
  return summary;
}

void PlainLookUp(const Tables& tables, std::uint8_t* rgb, std::size_t pixels) {
  for (; pixels > 0; --pixels, rgb += 3) {
    for (int c = 0; c < 3; ++c) rgb[c] = tables[c][rgb[c]];
  }
}

void PlainSample(InputLines source, Ray ray, std::size_t pixels, std::uint8_t* rgb) {
  for (; pixels > 0; --pixels, rgb += 3, ray.x += ray.dx, ray.y += ray.dy) {
    std::memcpy(rgb, PixelAt(source, ray), 3);
  }
}

}  // namespace

const Kernels& PlainKernels() {
  static constexpr Kernels kPlain{"plain",        PlainScaleAbout, PlainMask,
                                  PlainSolarize,  PlainSaturate,   PlainSharpen,
                                  PlainSummarize, PlainLookUp,     PlainSample};
  return kPlain;
}

}  // namespace shardline::image::augment
