#pragma once

// The stage after decoding. docs/data/augmentation.md describes it.

#include <cstdint>
#include <span>

#include "shardline/base/random.h"
#include "shardline/image/image.h"

namespace shardline::image {

// Nothing, TrivialAugment (Wide) or RandAugment.
enum class Policy : std::uint8_t { kNone, kTrivial, kRand };

// Both change packed RGB pixels in place, and take every random choice from `random`.
void ApplyPolicy(Policy policy, Random& random, Size size, std::span<std::uint8_t> rgb);
void RandomErase(double probability, Random& random, Size size, std::span<std::uint8_t> rgb);

}  // namespace shardline::image
