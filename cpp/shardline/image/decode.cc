#include "shardline/image/decode.h"

#include <utility>

#include "shardline/image/prepare/sniff.h"

namespace shardline::image {

Pixels Decode(std::string_view file) {
  Decoded decoded = Sniff(file).decode(file);
  return TurnUpright(std::move(decoded.pixels), decoded.orientation);
}

}  // namespace shardline::image
