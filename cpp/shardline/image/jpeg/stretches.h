#pragma once

// Walks four stretches of a scan at once, noting where each MCU ends and keeping only DC
// coefficients.

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "shardline/image/jpeg/lanes.h"

namespace shardline::image::jpeg {

struct WalkedMcu {
  std::uint32_t end = 0;  // In unstuffed bits.
  bool broken = false;
};

struct Stretch {
  std::uint32_t bit = 0;  // Where the next MCU starts.
  std::vector<WalkedMcu> mcus;
  std::vector<std::int16_t> dc_changes;  // For each of their blocks.
};
using Stretches = std::array<Stretch, kLanes>;

// Says how many more MCUs a stretch may take before it is asked again; none ends it. It may move
// the stretch, to any bit that has kLaneReach readable bytes after it.
using Guide = std::function<int(int stretch)>;

// Returns false if libjpeg would refuse the scan's codes.
bool WalkStretches(const Scan& scan, const std::uint8_t* bytes, Stretches& stretches,
                   const Guide& guide, const Kernels& kernels);

}  // namespace shardline::image::jpeg
