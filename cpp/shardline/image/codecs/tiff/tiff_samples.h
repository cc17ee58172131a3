#pragma once

// TIFFs that libtiff's RGBA interface would get wrong: signed, wide, or of many bands.

#include <optional>

#include "shardline/image/codecs/decoder.h"
#include "shardline/image/codecs/tiff/tiff_file.h"

namespace shardline::image {

// What the sample after the colours is. libtiff takes any for alpha, but it may be infrared.
Alpha AlphaOf(const TiffFile& file);

// Nothing for a picture that is better left to that interface.
std::optional<Decoded> DecodeSamples(const TiffFile& file, Size size, const Rendering& rendering);

}  // namespace shardline::image
