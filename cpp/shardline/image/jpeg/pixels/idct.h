#pragma once

// The inverse DCT, in 16-bit fixed point. It makes `side` pixels of a block's eight from the
// lowest `side` frequencies, so a picture comes out reduced at no cost.

#include <array>
#include <cstddef>
#include <cstdint>

#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {

// A strip holds the coefficients of blocks that lie side by side, one for each pixel to come.
// It is transformed in groups of eight columns, each holding 8 / side blocks.
inline constexpr std::size_t kStripGroup = 8;

struct Strip {
  int side = 0;           // 1, 2, 4 or 8. It is also the number of rows.
  std::size_t width = 0;  // A multiple of kStripGroup.
  // The quantisation steps for one group, times 2^kStepBits.
  alignas(16) std::array<std::array<std::int16_t, kStripGroup>, kBlockSide> steps{};

  // A coefficient's row is its horizontal frequency, and this is its column. Such an order comes
  // out of the transposition between the two passes as rows of pixels.
  std::size_t Column(std::size_t block, std::size_t vertical_frequency) const {
    const std::size_t group_blocks = kStripGroup / side;
    return block / group_blocks * kStripGroup + vertical_frequency * group_blocks +
           block % group_blocks;
  }
};

// Each of the two passes doubles, so that pixels come out with two more fractional bits.
inline constexpr int kStepBits = 4;
inline constexpr int kPixelBits = kStepBits + 2;

// cos(k * pi / 16) in 15 fractional bits, for any k that is no multiple of 16.
constexpr std::int16_t Cosine(int k) {
  constexpr std::array<std::int16_t, 9> kQuarter{0, 32138, 30274, 27246, 23170, 18205, 12540, 6393};
  k %= 32;
  if (k > 16) k = 32 - k;
  return static_cast<std::int16_t>(k > 8 ? -kQuarter[16 - k] : kQuarter[k]);
}

// The weight of `frequency` in `pixel`, of `side`.
constexpr std::int16_t Basis(int side, int frequency, int pixel) {
  return Cosine(frequency == 0 ? 4 : (2 * pixel + 1) * frequency * (kBlockSide / side));
}

}  // namespace shardline::image::jpeg
