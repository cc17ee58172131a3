#include "shardline/image/augment/warp.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "shardline/image/augment/series.h"

namespace shardline::image::augment {
namespace {

constexpr std::int64_t kOnePixel = 1 << kPositionBits;

std::int64_t ToPosition(double pixels) { return std::floor(pixels * kOnePixel + 0.5); }

// From `begin` to just before `end`.
struct Columns {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

// Those of `columns` at which start + column * step lies within `length` pixels.
Columns Inside(Columns columns, std::int64_t start, std::int64_t step, int length) {
  const std::int64_t limit = length * kOnePixel;
  if (step == 0) return start >= 0 && start < limit ? columns : Columns{};
  if (step < 0) return Inside(columns, limit - 1 - start, -step, length);
  const auto first_to_reach = [&](std::int64_t position) {
    return std::clamp((position - start + step - 1) / step, columns.begin, columns.end);
  };
  return {first_to_reach(0), first_to_reach(limit)};
}

}  // namespace

Affine Rotation(double degrees, Size size) {
  const double radians = degrees * std::numbers::pi / 180;
  const double cos = Cos(radians);
  const double sin = Sin(radians);
  const double x = size.width / 2.0;
  const double y = size.height / 2.0;
  return {.x = x - cos * x + sin * y,
          .x_per_column = cos,
          .x_per_row = -sin,
          .y = y - sin * x - cos * y,
          .y_per_column = sin,
          .y_per_row = cos};
}

void Warp(const Affine& affine, InputLines source, Size size, std::uint8_t* rgb,
          const Kernels& kernels) {
  // A pixel is sampled at its centre.
  std::int64_t x = ToPosition(affine.x + (affine.x_per_column + affine.x_per_row) / 2);
  std::int64_t y = ToPosition(affine.y + (affine.y_per_column + affine.y_per_row) / 2);
  const std::int64_t dx = ToPosition(affine.x_per_column);
  const std::int64_t dy = ToPosition(affine.y_per_column);
  const std::int64_t x_per_row = ToPosition(affine.x_per_row);
  const std::int64_t y_per_row = ToPosition(affine.y_per_row);
  const bool is_small = std::max(size.width, size.height) <= kMaxVectorSide;
  const auto sample = (is_small ? kernels : PlainKernels()).sample;

  const OutputLines out{rgb, std::size_t{3} * size.width};
  for (int row = 0; row < size.height; ++row, x += x_per_row, y += y_per_row) {
    const auto [begin, end] =
        Inside(Inside({0, size.width}, x, dx, size.width), y, dy, size.height);
    std::memset(out[row], 0, 3 * begin);
    std::memset(out[row] + 3 * end, 0, 3 * (size.width - end));
    if (begin == end) continue;
    const Ray ray{x + begin * dx, y + begin * dy, dx, dy};
    if (dx == kOnePixel && dy == 0) {
      std::memcpy(out[row] + 3 * begin, PixelAt(source, ray), 3 * (end - begin));
    } else {
      sample(source, ray, end - begin, out[row] + 3 * begin);
    }
  }
}

}  // namespace shardline::image::augment
