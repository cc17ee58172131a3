#pragma once

#include <string_view>

#include "shardline/image/codecs/decoder.h"

namespace shardline::image {

// The codec for a file, told by its content alone. Throws a BadImage that says what the file
// seems to be instead, or that it is past the limit on bytes.
const Codec& Sniff(std::string_view file);

bool LooksLikeImage(std::string_view bytes);

}  // namespace shardline::image
