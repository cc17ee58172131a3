#pragma once

// A PNG stores each row as a filter's number, and the differences from what that filter predicts.

#include <cstdint>
#include <vector>

#include "shardline/image/image.h"
#include "shardline/image/simd/kernels.h"

namespace shardline::image {

std::vector<std::uint8_t> FilterByPaeth(const Pixels& pixels);

// How many bytes past the last row must be readable.
inline std::size_t UnfilterSlack(std::size_t stride) { return kTile * (stride + 16); }

// Writes the top left `corner`, in packed rows. False if one of them names no filter.
bool Unfilter(InputLines filtered, Size corner, int pixel_bytes, std::uint8_t* out);

}  // namespace shardline::image
