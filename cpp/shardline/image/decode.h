#pragma once

#include <string_view>

#include "shardline/image/image.h"

namespace shardline::image {

// The whole of any image that Prepare accepts: upright, on white, grey or RGB. It takes no lease.
// Throws BadImage, or kEnvironment when this machine lacks the codec.
Pixels Decode(std::string_view file);

}  // namespace shardline::image
