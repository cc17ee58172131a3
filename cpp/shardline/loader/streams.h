#pragma once

#include <cstdint>

namespace shardline::loader {

// The first part of the key of each of the loader's random streams. The values decide the
// batches, so they never change.
enum Stream : std::uint16_t {
  kShardStream = 1,
  kBlockStream,
  kWindowStream,
  kSampleStream,
  kTurnStream,
  kLaneStream,
  kRoundStream,
  kCropStream = 0xa06,
  kPolicyStream,
  kEraseStream,
};

}  // namespace shardline::loader
