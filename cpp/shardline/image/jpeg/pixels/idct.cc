#include "shardline/image/jpeg/pixels/idct.h"

#include <algorithm>
#include <utility>

namespace shardline::image::jpeg {
namespace {

using BlockLine = std::array<std::int16_t, kBlockSide>;

// Sums wrap, as they do in vectors. Only coefficients that no picture gives are so large.
BlockLine TransformLine(const BlockLine& in, int side) {
  const auto weighted = [&](int frequency, int pixel) {
    return (in[frequency] * Basis(side, frequency, pixel) + (1 << 14)) >> 15;
  };
  BlockLine out{};
  if (side == 1) return {static_cast<std::int16_t>(weighted(0, 0))};
  for (int k = 0; k < side; k += 2) out[k / 2] = in[k];
  const BlockLine even = TransformLine(out, side / 2);
  for (int pixel = 0; pixel < side / 2; ++pixel) {
    int odd = 0;
    for (int k = 1; k < side; k += 2) odd += weighted(k, pixel);
    out[pixel] = static_cast<std::int16_t>(even[pixel] + odd);
    out[side - 1 - pixel] = static_cast<std::int16_t>(even[pixel] - odd);
  }
  return out;
}

}  // namespace

void PlainInverseDct(const Strip& strip, std::int16_t* coefficients, OutputLines out) {
  const int side = strip.side;
  for (std::size_t block = 0; block < strip.width / side; ++block) {
    std::array<BlockLine, kBlockSide> columns{};
    for (int v = 0; v < side; ++v) {
      const std::size_t column = strip.Column(block, v);
      BlockLine line{};
      for (int u = 0; u < side; ++u) {
        const std::int16_t coefficient = std::exchange(coefficients[u * strip.width + column], 0);
        line[u] = static_cast<std::int16_t>(coefficient * strip.steps[u][column % kStripGroup]);
      }
      line = TransformLine(line, side);
      for (int x = 0; x < side; ++x) columns[x][v] = line[x];
    }
    for (int x = 0; x < side; ++x) {
      const BlockLine line = TransformLine(columns[x], side);
      for (int y = 0; y < side; ++y) {
        const int pixel = 128 + ((line[y] + (1 << (kPixelBits - 1))) >> kPixelBits);
        out[y][block * side + x] = std::clamp(pixel, 0, 255);
      }
    }
  }
}

}  // namespace shardline::image::jpeg
