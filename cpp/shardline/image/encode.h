#pragma once

#include <string>

#include "shardline/image/image.h"

namespace shardline::image {

std::string EncodeJpeg(const Pixels& pixels, int quality);
std::string EncodePng(const Pixels& pixels);

}  // namespace shardline::image
