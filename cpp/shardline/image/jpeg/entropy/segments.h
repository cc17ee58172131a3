#pragma once

// Parses four segments of a scan at once, noting where each MCU ends and keeping only DC
// coefficients.

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "shardline/image/jpeg/entropy/lanes.h"

namespace shardline::image::jpeg {

struct ParsedMcu {
  std::uint32_t end = 0;  // In unstuffed bits.
  bool broken = false;
};

struct Segment {
  std::uint32_t bit = 0;  // Where the next MCU starts.
  std::vector<ParsedMcu> mcus;
  std::vector<std::int16_t> dc_changes;  // For each of their blocks.
};
using Segments = std::array<Segment, kLanes>;

// Says how many more MCUs a segment may take before it is asked again; none ends it. It may move
// the segment, to any bit that has kLaneReach readable bytes after it.
using Scheduler = std::function<int(int segment)>;

// Returns false if libjpeg would refuse the scan's codes.
bool ParseSegments(const Scan& scan, const std::uint8_t* bytes, Segments& segments,
                   const Scheduler& scheduler, const Kernels& kernels);

}  // namespace shardline::image::jpeg
