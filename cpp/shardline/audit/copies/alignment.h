#pragma once

// Whether two pictures are one, once the second has been moved, scaled, turned or mirrored.

#include <array>
#include <cstdint>

#include "shardline/audit/copies/signature.h"

namespace shardline::audit {

// A glimpse's brightness.
using Sketch = std::array<std::uint8_t, static_cast<std::size_t>(kGlimpseSide) * kGlimpseSide>;

inline constexpr float kLeastAgreement = 0.7;  // For a copy.

Sketch SketchOf(const Glimpse& glimpse);

// How well their fine detail agrees where they overlap best: up to 1 for a copy, and much less for
// pictures that share only their layout.
float Agreement(const Sketch& first, const Sketch& second);

}  // namespace shardline::audit
