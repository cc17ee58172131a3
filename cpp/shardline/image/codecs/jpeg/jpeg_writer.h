#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shardline/image/image.h"

namespace shardline::image {

// Halving the colour resolution shows in a small picture, and defeats a very high quality.
bool KeepsFullColour(Size size, int quality);

// The same coefficients, and so the same pixels, in a clean baseline file with no metadata.
std::string RewriteJpeg(std::string_view file);

// Likewise, but none for a file with a flaw, or one whose pixels its coefficients do not settle.
std::optional<std::string> RecodeJpeg(std::string_view file);

}  // namespace shardline::image
