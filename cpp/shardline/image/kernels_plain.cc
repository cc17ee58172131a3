#include <algorithm>

#include "shardline/image/kernels.h"

namespace shardline::image {
namespace {

void PlainBlend(InputLines in, const Taps* taps, std::size_t count, std::size_t length,
                OutputLines out) {
  for (std::size_t line = 0; line < count; ++line) {
    const Taps& tap = taps[line];
    for (std::size_t x = 0; x < length; ++x) {
      // The sum has 7 fractional bits, starts at one half, and each product is rounded.
      int sum = 1 << 6;
      for (int k = 0; k < tap.count; ++k) {
        sum += ((in[tap.first + k][x] << 7) * tap.weights[k] + (1 << 14)) >> 15;
      }
      out[line][x] = std::min(sum >> 7, 255);
    }
  }
}

void PlainTranspose(InputLines in, std::size_t width, std::size_t height, OutputLines out) {
  for (std::size_t y = 0; y < height; ++y) {
    for (std::size_t x = 0; x < width; ++x) out[x][y] = in[y][x];
  }
}

}  // namespace

const Kernels& PlainKernels() {
  static constexpr Kernels kPlain{"plain", PlainBlend, PlainTranspose};
  return kPlain;
}

}  // namespace shardline::image
