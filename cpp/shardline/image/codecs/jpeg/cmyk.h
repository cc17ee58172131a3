#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shardline/image/image.h"

namespace shardline::image {

// Whether 255 means full ink (plain) or none (inverted).
enum class Ink : std::uint8_t { kPlain, kInverted };

// Turns four channels of ink into sRGB, in place: through `profile` if that is a sound ICC
// profile for CMYK, and otherwise as ideal inks would look.
void CmykToRgb(Pixels& pixels, Ink ink, std::string_view profile);

std::string CmykVersion();

}  // namespace shardline::image
