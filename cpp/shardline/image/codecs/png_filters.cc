#include "shardline/image/codecs/png_filters.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "shardline/image/scratch.h"

namespace shardline::image {
namespace {

enum PngFilter : std::uint8_t { kNoFilter, kSub, kUp, kAverage, kPaeth };

// Every CPU has vectors of this size, so these need no dispatch.
using ByteLanes = std::uint8_t __attribute__((vector_size(kTile)));

ByteLanes LanesAt(const std::uint8_t* bytes) {
  ByteLanes lanes;
  std::memcpy(&lanes, bytes, sizeof lanes);
  return lanes;
}

ByteLanes Least(ByteLanes a, ByteLanes b) { return a < b ? a : b; }
ByteLanes Apart(ByteLanes a, ByteLanes b) { return (a > b ? a : b) - Least(a, b); }

[[gnu::always_inline]] inline ByteLanes PaethOf(ByteLanes left, ByteLanes up, ByteLanes corner) {
  const ByteLanes for_left = Apart(up, corner);
  const ByteLanes for_up = Apart(left, corner);
  // On one side of the corner, the two add up, and it cannot be the nearest.
  const auto is_one_side = (Least(up, corner) == corner) == (Least(left, corner) == corner);
  const ByteLanes for_corner = Apart(for_left, for_up) | reinterpret_cast<ByteLanes>(is_one_side);
  const ByteLanes best = Least(Least(for_left, for_up), for_corner);
  const ByteLanes other = best == for_up ? up : corner;
  return best == for_left ? left : other;
}

// A byte depends on those to its left and above it. So each lane has a row, and runs a pixel behind
// the lane before. `columns` come filtered and leave unfiltered, and follow two pixels of zeros.
void UnfilterColumns(OutputLines columns, std::size_t count, std::size_t pixel_bytes,
                     ByteLanes filters, const std::uint8_t* row_above) {
  constexpr ByteLanes kLane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const auto mask = [&](std::uint8_t filter) {
    return reinterpret_cast<ByteLanes>(filters == filter);
  };
  const std::array uses = {mask(kSub), mask(kUp), mask(kAverage), mask(kPaeth)};
  const auto lowered = [](ByteLanes lanes, std::uint8_t first) {
    return __builtin_shufflevector(ByteLanes{}, lanes, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
                                   26, 27, 28, 29, 30) |
           ByteLanes{first};
  };
  for (std::size_t x = 0; x < count; ++x) {
    const ByteLanes left = LanesAt(columns[x + pixel_bytes]);
    const ByteLanes up = lowered(left, row_above[x + pixel_bytes]);
    const ByteLanes corner = lowered(LanesAt(columns[x]), row_above[x]);
    const ByteLanes mean = (left & up) + ((left ^ up) >> 1);
    std::uint8_t* column = columns[x + (2 * pixel_bytes)];
    ByteLanes bytes = LanesAt(column) + ((left & uses[0]) | (up & uses[1]) | (mean & uses[2]) |
                                         (PaethOf(left, up, corner) & uses[3]));
    if (x < kTile * pixel_bytes) {
      bytes &= reinterpret_cast<ByteLanes>(kLane <= static_cast<std::uint8_t>(x / pixel_bytes));
    }
    std::memcpy(column, &bytes, sizeof bytes);
  }
}

}  // namespace

std::vector<std::uint8_t> FilterByPaeth(const Pixels& pixels) {
  const std::size_t step = pixels.channels;
  const std::size_t length = step * pixels.size.width;
  std::vector<std::uint8_t> filtered(((1 + length) * pixels.size.height) + kTile);
  std::vector<std::uint8_t> row(step + length + kTile);
  std::vector<std::uint8_t> above = row;
  for (int y = 0; y < pixels.size.height; ++y, row.swap(above)) {
    std::copy_n(&pixels.data[y * length], length, &row[step]);
    std::uint8_t* out = &filtered[y * (1 + length)];
    *out++ = kPaeth;
    for (std::size_t x = 0; x < length; x += kTile) {
      const ByteLanes rest =
          LanesAt(&row[x + step]) -
          PaethOf(LanesAt(&row[x]), LanesAt(&above[x + step]), LanesAt(&above[x]));
      std::memcpy(out + x, &rest, sizeof rest);
    }
  }
  filtered.resize(filtered.size() - kTile);
  return filtered;
}

bool Unfilter(InputLines filtered, Size corner, int pixel_bytes, std::uint8_t* out) {
  const std::size_t step = pixel_bytes;
  const std::size_t length = step * corner.width;
  const std::size_t count = length + ((kTile - 1) * step);
  const std::size_t stride = Scratch::Stride(count + kTile);
  static thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, kTile * (kTile + (2 * stride)));
  std::fill_n(scratch.data(), kTile * kTile, 0);
  const OutputLines columns{scratch.data() + (kTile * kTile), kTile};
  const OutputLines rows{columns[stride], stride};
  std::vector<std::uint8_t> row_above(step + count);

  const auto transpose = VectorKernels().front().transpose;
  for (std::size_t top = 0; std::cmp_less(top, corner.height); top += kTile) {
    const std::size_t height = std::min(kTile, corner.height - top);
    ByteLanes filters = {};
    for (std::size_t y = 0; y < height; ++y) {
      if (*filtered[top + y] > kPaeth) return false;
      filters[y] = *filtered[top + y];
    }
    transpose({filtered[top] + 1, filtered.stride - step}, count, kTile, columns);
    UnfilterColumns({columns.data - (2 * step * kTile), kTile}, count, step, filters,
                    row_above.data());
    transpose({columns.data, kTile}, kTile, count, rows);
    for (std::size_t y = 0; y < height; ++y)
      std::copy_n(rows[y] + (y * step), length, &out[(top + y) * length]);
    std::copy_n(&out[(top + height - 1) * length], length, &row_above[step]);
  }
  return true;
}

}  // namespace shardline::image
