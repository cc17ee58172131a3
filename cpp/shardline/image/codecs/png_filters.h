#pragma once

// A PNG stores each row as a filter's number, and the differences from what that filter predicts.

#include <cstdint>
#include <optional>
#include <vector>

#include "shardline/image/image.h"
#include "shardline/image/simd/kernels.h"

namespace shardline::image {

std::vector<std::uint8_t> FilterByPaeth(const Pixels& pixels);

// How many bytes past the last row must be readable.
inline std::size_t UnfilterSlack(std::size_t stride) { return kTile * (stride + 16); }

// The top left `corner`. Nothing if one of its rows names no filter.
std::optional<Pixels> Unfilter(InputLines filtered, Size corner, int pixel_bytes);

}  // namespace shardline::image
