#pragma once

// Keeps the repeats of a sampled record apart.

#include <cstdint>
#include <span>
#include <vector>

#include "shardline/base/random.h"
#include "shardline/loader/order/order.h"

namespace shardline::loader {

struct SpreadLimits {
  std::uint64_t block = 1;  // Draws that are read together.
  std::uint64_t residents = 0;
  std::uint64_t residents_at_once = 0;
};

struct Spread {
  std::vector<Draw> draws;
  std::vector<std::int64_t> residents;
};

// Shuffles a lane's draws by blocks. The records that repeat most become residents, whose draws lie
// evenly over as long a stretch of the lane as has `residents_at_once` of them.
Spread SpreadOverLane(std::span<const Draw> stored, const SpreadLimits& limits, Random& random);

// Shuffles draws so that those of each record lie evenly among the rest.
void SpreadOverRound(std::span<Draw> draws, Random& random);

}  // namespace shardline::loader
