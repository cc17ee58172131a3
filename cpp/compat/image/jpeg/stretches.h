#pragma once

#include "shardline/image/jpeg/entropy/segments.h"

namespace shardline::image::jpeg {

using WalkedMcu = ParsedMcu;
using Stretch = Segment;
using Stretches = Segments;
using Guide = Scheduler;

inline bool WalkStretches(const Scan& scan, const std::uint8_t* bytes, Stretches& stretches,
                          const Guide& guide, const Kernels& kernels) {
  return ParseSegments(scan, bytes, stretches, guide, kernels);
}

}  // namespace shardline::image::jpeg
