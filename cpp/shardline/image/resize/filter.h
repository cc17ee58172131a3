#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardline::image {

// The triangle filter that turns `length` pixels, from `start` on, into `count` pixels. Zero
// weights give every output the same number of taps, so that loops over them never vary.
struct Filter {
  // The last output is repeated up to a multiple of this.
  static constexpr std::size_t kPadding = 32;
  // Kernels::blend_across picks the inputs of a group of outputs out of 16 bytes.
  static constexpr std::size_t kGroup = 8;
  static constexpr int kMostNarrowTaps = 5;

  Filter(double start, double length, int count, bool mirrored = false);

  std::size_t padded_count() const { return first.size(); }
  const std::int16_t* WeightsOfTap(std::size_t tap) const { return &weights[tap * padded_count()]; }
  // Whether 16 bytes hold the inputs of two taps of each group.
  bool IsNarrow() const;

  int origin;  // The first pixel touched.
  int extent;  // How many are.
  int taps = 0;
  std::vector<int> first;  // Each output's first input, counted from `origin`.
  std::vector<std::int16_t> weights;
};

}  // namespace shardline::image
