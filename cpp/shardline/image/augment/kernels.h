#pragma once

// The inner loops of augmentation. They are integer arithmetic, so every CPU gives the same bytes.

#include <array>
#include <cstddef>
#include <cstdint>

#include "shardline/image/simd/kernels.h"

namespace shardline::image::augment {

// To enhance is to scale each sample's distance from a duller picture, by a factor below 2.
using Factor = std::int16_t;
inline constexpr int kFactorBits = 14;

// ITU-R BT.601's, in 16 fractional bits.
inline constexpr std::array<std::uint16_t, 3> kLumaWeights{19595, 38470, 7471};
// A half in 8 fractional bits, and one more for what the three products lose.
inline constexpr int kLumaRounding = 129;

inline constexpr int kPositionBits = 16;
// Vector kernels sample no larger picture, as they hold positions and offsets in 32 bits.
inline constexpr int kMaxVectorSide = 1 << 14;
// A pixel is read as four bytes.
inline constexpr std::size_t kSampleOverread = 1;

// Evenly spaced positions in a picture, with kPositionBits fractional bits.
struct Ray {
  std::int64_t x = 0;
  std::int64_t y = 0;
  std::int64_t dx = 0;
  std::int64_t dy = 0;
};

inline const std::uint8_t* PixelAt(InputLines rgb, const Ray& ray) {
  return rgb[ray.y >> kPositionBits] + 3 * (ray.x >> kPositionBits);
}

struct ChannelSummary {
  std::uint8_t least = 255;
  std::uint8_t most = 0;
  std::uint64_t sum = 0;
};
using Summary = std::array<ChannelSummary, 3>;

// What each level becomes.
using Table = std::array<std::uint8_t, 256>;
using Tables = std::array<Table, 3>;

struct Kernels {
  const char* name;
  // These three treat all channels alike.
  void (*scale_about)(std::uint8_t level, Factor factor, std::uint8_t* samples, std::size_t count);
  void (*mask)(std::uint8_t bits, std::uint8_t* samples, std::size_t count);
  void (*solarize)(std::uint8_t threshold, std::uint8_t* samples, std::size_t count);
  // Scales each pixel about its own luma.
  void (*saturate)(Factor factor, std::uint8_t* rgb, std::size_t pixels);
  // Scales the `count` samples from `in[0]` about the mean of the 3 x 3 pixels round them, in
  // which they count five times. So it reads a line and a pixel before and after them.
  void (*sharpen)(Factor factor, InputLines in, std::size_t count, std::uint8_t* out);
  Summary (*summarize)(const std::uint8_t* rgb, std::size_t pixels);
  void (*look_up)(const Tables& tables, std::uint8_t* rgb, std::size_t pixels);
  // Copies the first pixels along `ray`, which must all lie in `source`.
  void (*sample)(InputLines source, Ray ray, std::size_t pixels, std::uint8_t* rgb);
};

// Plain C++: the definition that the vector code must match.
const Kernels& PlainKernels();

// Those of the target that Highway chooses.
const Kernels& FastestKernels();

}  // namespace shardline::image::augment
