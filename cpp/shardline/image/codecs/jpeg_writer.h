#pragma once

#include <string>
#include <string_view>

namespace shardline::image {

// The same coefficients, and so the same pixels, in a clean baseline file with no metadata.
std::string RewriteJpeg(std::string_view file);

}  // namespace shardline::image
