#pragma once

#include <string_view>

#include "shardline/image/codecs/decoder.h"

namespace shardline::image {

// Decodes at 1/`reduction` of the size, rounded up. `reduction` is 1, 2, 4 or 8.
Decoded DecodeJpeg(std::string_view file, int reduction);

// Reads every coefficient and marker, as cheaply as libjpeg can. Throws BadImage, or returns
// whether TensorFlow would decode the file without a warning.
bool IsCleanJpeg(std::string_view file);

}  // namespace shardline::image
