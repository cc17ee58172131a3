#pragma once

#include <string_view>

#include "shardline/image/codecs/decoder.h"

namespace shardline::image {

// For tests and fuzzers: the whole of any image, upright, on white, grey or RGB.
inline Pixels Decode(std::string_view file) {
  Decoded decoded = Sniff(file).decode(file, {});
  return TurnUpright(std::move(decoded.pixels), decoded.orientation);
}

}  // namespace shardline::image
