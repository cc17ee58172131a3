#pragma once

#include <string_view>

#include "shardline/image/image.h"

namespace shardline::image {

// Orientations are numbered as in EXIF, from 1 to 8.
inline constexpr int kUpright = 1;

// The orientation in an EXIF block, with or without its "Exif\0\0" prefix. Metadata that is
// damaged, or says nothing, leaves a picture upright.
int ExifOrientation(std::string_view exif);

Pixels TurnUpright(Pixels pixels, int orientation);

}  // namespace shardline::image
