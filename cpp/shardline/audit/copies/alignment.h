#pragma once

// Whether two pictures are one, once the second has been moved, scaled, turned or mirrored.

#include <array>
#include <cstdint>

#include "shardline/audit/copies/look_alikes.h"

namespace shardline::audit {

// A glimpse's brightness.
using Sketch = std::array<std::uint8_t, static_cast<std::size_t>(kGlimpseSide) * kGlimpseSide>;

inline constexpr float kLeastAgreement = 0.7;  // For a copy.

Sketch SketchOf(const Glimpse& glimpse);

// Whether they differ by no more than resizing and compression would make them. The bits of `turn`,
// from the lowest, mirror the second, turn it upside down and swap its axes.
inline constexpr unsigned kTurns = 8;
bool AgreeExactly(const Sketch& first, const Sketch& second, unsigned turn);

struct Alignment {
  // How well their detail agrees: up to 1 for a copy, and much less for pictures that share only
  // their layout.
  float agreement = 0;
  Affine warp = {};          // From the first picture to the second,
  bool is_reversed = false;  // or the other way.
};

// Where they overlap best.
Alignment Align(const Sketch& first, const Sketch& second);

// The same, near a warp that is roughly known.
Alignment Align(const Sketch& first, const Sketch& second, const Affine& roughly);

// At three times a sketch's size, two things on one background no longer agree.
inline constexpr int kCloseUpSide = 96;
using CloseUp = std::array<std::uint8_t, static_cast<std::size_t>(kCloseUpSide) * kCloseUpSide>;

// 0 unless they are copies.
float CloseAgreement(const CloseUp& first, const CloseUp& second, const Alignment& alignment);

}  // namespace shardline::audit
