#include "shardline/image/resize/filter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "shardline/image/simd/kernels.h"

namespace shardline::image {
namespace {

// A value for each of several outputs. Compilers make vector code of loops of a fixed length.
template <typename T>
using PerOutput = std::array<T, Filter::kPadding>;

struct Triangles {
  PerOutput<double> centre;
  PerOutput<int> begin;  // Of the inputs under it.
  PerOutput<int> end;
};

// Sums the heights at each output's first input, its first two, and so on.
void SumHeights(const Triangles& triangles, double radius, const PerOutput<int>& first,
                std::vector<PerOutput<double>>& sums) {
  PerOutput<double> sum{};
  for (int tap = 0; tap < std::ssize(sums); ++tap) {
    for (std::size_t i = 0; i < Filter::kPadding; ++i) {
      const int x = first[i] + tap;
      const int is_under = int{x >= triangles.begin[i]} & int{x < triangles.end[i]};
      const double height = radius - std::abs(x + 0.5 - triangles.centre[i]);
      sum[i] += (height + std::abs(height)) * 0.5 * is_under;  // Never below zero.
    }
    sums[tap] = sum;
  }
}

// Rounding the running sum, not each weight, makes the weights add up to exactly one.
void RoundToWeights(const std::vector<PerOutput<double>>& sums, Lines<std::int16_t> weights) {
  PerOutput<double> scale;
  for (std::size_t i = 0; i < Filter::kPadding; ++i) scale[i] = (kWeightOne + 0.5) / sums.back()[i];
  PerOutput<int> given{};
  for (std::size_t tap = 0; tap < sums.size(); ++tap) {
    for (std::size_t i = 0; i < Filter::kPadding; ++i) {
      const int due = static_cast<int>(sums[tap][i] * scale[i]);
      weights[tap][i] = static_cast<std::int16_t>(due - given[i]);
      given[i] = due;
    }
  }
}

}  // namespace

Filter::Filter(double start, double length, int count, bool mirrored)
    : origin(static_cast<int>(start)),
      extent(static_cast<int>(std::ceil(start + length)) - origin) {
  const double step = length / count;
  const double radius = std::max(step, 1.0);
  const double offset = start - origin;
  const int inputs = extent;
  const int last = count - 1;
  const int mirror = mirrored ? last : 0;

  std::vector<Triangles> all((count + kPadding - 1) / kPadding);
  int most = 0;
  int done = 0;
  for (Triangles& triangles : all) {
    for (int i = 0; i < int{kPadding}; ++i) {
      const int output = std::abs(std::min(done + i, last) - mirror);
      const double centre = triangles.centre[i] = offset + (output + 0.5) * step;
      triangles.begin[i] = std::max(static_cast<int>(centre + 0.5 - radius), 0);
      triangles.end[i] = std::min(static_cast<int>(centre + 0.5 + radius), inputs);
      most = std::max(most, triangles.end[i] - triangles.begin[i]);
    }
    done += kPadding;
  }

  taps = most;
  first.resize(done);
  weights.resize(padded_count() * taps);
  std::vector<PerOutput<double>> sums(taps);
  for (std::size_t at = 0; at < padded_count(); at += kPadding) {
    const Triangles& triangles = all[at / kPadding];
    PerOutput<int> firsts;
    for (std::size_t i = 0; i < kPadding; ++i) {
      firsts[i] = std::min(triangles.begin[i], inputs - most);
    }
    std::ranges::copy(firsts, &first[at]);
    SumHeights(triangles, radius, firsts, sums);
    RoundToWeights(sums, {&weights[at], padded_count()});
  }
}

bool Filter::IsNarrow() const {
  for (std::size_t i = 0; i < padded_count(); i += kGroup) {
    if (std::abs(first[i + kGroup - 1] - first[i]) + 2 > 16) return false;
  }
  return taps <= kMostNarrowTaps;
}

}  // namespace shardline::image
