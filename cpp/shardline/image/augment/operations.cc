#include "shardline/image/augment/operations.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <vector>

#include "shardline/image/augment/series.h"
#include "shardline/image/scratch.h"

namespace shardline::image::augment {
namespace {

using Histogram = std::array<std::size_t, 256>;

// A copy of the picture, for the operations that cannot work in place.
class Original {
 public:
  Original(Size size, const std::uint8_t* rgb)
      : scratch_(Buffer(), Area(size) * 3 + kSampleOverread),
        rows_{scratch_.data(), std::size_t{3} * size.width} {
    std::memcpy(scratch_.data(), rgb, Area(size) * 3);
  }

  InputLines rows() const { return rows_; }

 private:
  static std::vector<std::uint8_t>& Buffer() {
    thread_local std::vector<std::uint8_t> buffer;
    return buffer;
  }

  Scratch scratch_;
  InputLines rows_;
};

// Where in the source each point of the result comes from. (x, y) is for the top left corner.
struct Affine {
  double x = 0;
  double x_per_column = 1;
  double x_per_row = 0;
  double y = 0;
  double y_per_column = 0;
  double y_per_row = 1;
};

// Anticlockwise about the centre.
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

// Gives each pixel the nearest one at the place that `affine` names, or black if that is outside.
void Warp(const Affine& affine, Size size, std::uint8_t* rgb, const Kernels& kernels) {
  const Original original(size, rgb);
  const InputLines source = original.rows();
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

Factor FactorOf(double magnitude) { return std::lround((1 + magnitude) * (1 << kFactorBits)); }

std::uint8_t MeanLuma(const Summary& summary, std::size_t pixels) {
  std::uint64_t sum = 0;
  for (int c = 0; c < 3; ++c) sum += kLumaWeights[c] * summary[c].sum;
  return (sum / pixels + (1 << 15)) >> 16;
}

// The outermost pixels stay as they are. The kernel runs through the rows as if they were one,
// and the ends of the rows are then put back.
void Sharpen(Factor factor, Size size, std::uint8_t* rgb, const Kernels& kernels) {
  if (size.width < 3 || size.height < 3) return;
  const Original original(size, rgb);
  const InputLines in = original.rows();
  const OutputLines out{rgb, in.stride};
  kernels.sharpen(factor, {in[1] + 3, in.stride}, in.stride * (size.height - 2) - 6, out[1] + 3);
  for (int y = 2; y < size.height - 1; ++y) std::memcpy(out[y] - 3, in[y] - 3, 6);
}

Table IdentityTable() {
  Table table;
  std::iota(table.begin(), table.end(), 0);
  return table;
}

Table StretchingTable(const ChannelSummary& channel) {
  Table table = IdentityTable();
  if (channel.least == channel.most) return table;
  const int range = channel.most - channel.least;
  for (int i = 0; i <= range; ++i) table[channel.least + i] = i * 255 / range;
  return table;
}

// Neighbours are often equal, so they count in separate tables and do not wait for each other.
std::array<Histogram, 3> CountLevels(const std::uint8_t* rgb, std::size_t pixels) {
  std::array<Histogram, 6> counts{};
  for (; pixels >= 2; pixels -= 2, rgb += 6) {
#pragma GCC unroll 6
    for (int i = 0; i < 6; ++i) ++counts[i][rgb[i]];
  }
  for (int c = 0; c < 3; ++c) {
    if (pixels == 1) ++counts[c][rgb[c]];
    for (int level = 0; level < 256; ++level) counts[c][level] += counts[c + 3][level];
  }
  return {counts[0], counts[1], counts[2]};
}

// Each level becomes the share of pixels that are darker, leaving the brightest level's out.
Table EqualizingTable(const Histogram& counts, std::size_t pixels) {
  Table table = IdentityTable();
  int brightest = 255;
  while (counts[brightest] == 0) --brightest;
  const std::size_t pixels_per_level = (pixels - counts[brightest]) / 255;
  if (pixels_per_level == 0) return table;
  std::size_t darker = pixels_per_level / 2;
  for (int level = 0; level <= brightest; darker += counts[level++]) {
    table[level] = std::min<std::size_t>(darker / pixels_per_level, 255);
  }
  return table;
}

void AutoContrast(std::uint8_t* rgb, std::size_t pixels, const Kernels& kernels) {
  Tables tables;
  std::ranges::transform(kernels.summarize(rgb, pixels), tables.begin(), StretchingTable);
  kernels.look_up(tables, rgb, pixels);
}

void Equalize(std::uint8_t* rgb, std::size_t pixels, const Kernels& kernels) {
  Tables tables;
  std::ranges::transform(CountLevels(rgb, pixels), tables.begin(),
                         [&](const Histogram& counts) { return EqualizingTable(counts, pixels); });
  kernels.look_up(tables, rgb, pixels);
}

}  // namespace

void Apply(Step step, Size size, std::uint8_t* rgb, const Kernels& kernels) {
  const double magnitude = step.magnitude;
  const std::size_t pixels = Area(size);
  const auto warp = [&](const Affine& affine) { Warp(affine, size, rgb, kernels); };
  switch (step.operation) {
    case Operation::kIdentity:
      return;
    case Operation::kShearX:
      return warp({.x_per_row = magnitude});
    case Operation::kShearY:
      return warp({.y_per_column = magnitude});
    case Operation::kTranslateX:
      return warp({.x = -magnitude});
    case Operation::kTranslateY:
      return warp({.y = -magnitude});
    case Operation::kRotate:
      return warp(Rotation(magnitude, size));
    case Operation::kBrightness:
      return kernels.scale_about(0, FactorOf(magnitude), rgb, 3 * pixels);
    case Operation::kColor:
      return kernels.saturate(FactorOf(magnitude), rgb, pixels);
    case Operation::kContrast:
      return kernels.scale_about(MeanLuma(kernels.summarize(rgb, pixels), pixels),
                                 FactorOf(magnitude), rgb, 3 * pixels);
    case Operation::kSharpness:
      return Sharpen(FactorOf(magnitude), size, rgb, kernels);
    case Operation::kPosterize:
      return kernels.mask(0xff00 >> static_cast<int>(magnitude), rgb, 3 * pixels);
    case Operation::kSolarize:
      return kernels.solarize(static_cast<std::uint8_t>(std::ceil(magnitude)), rgb, 3 * pixels);
    case Operation::kAutoContrast:
      return AutoContrast(rgb, pixels, kernels);
    case Operation::kEqualize:
      return Equalize(rgb, pixels, kernels);
  }
}

}  // namespace shardline::image::augment
