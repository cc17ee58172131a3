#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shardline/image/codecs/decoder.h"
#include "shardline/image/image.h"

namespace shardline::image {

// Decodes at 1/`reduction` of the size, rounded up. `reduction` is 1, 2, 4 or 8.
Decoded DecodeJpeg(std::string_view file, int reduction);

// Reads every coefficient and marker, as cheaply as libjpeg can. Throws BadImage, or returns
// whether TensorFlow would decode the file without a warning.
bool IsCleanJpeg(std::string_view file);

// Halving the colour resolution shows in a small picture, and defeats a very high quality.
bool KeepsFullColour(Size size, int quality);

// The same coefficients, and so the same pixels, in a clean baseline file with no metadata.
std::string RewriteJpeg(std::string_view file);

// Likewise, but none for a file with a flaw, or one whose pixels its coefficients do not settle.
std::optional<std::string> RecodeJpeg(std::string_view file);

}  // namespace shardline::image
