#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "shardline/image/image.h"

namespace shardline::image {

struct CropSpec {
  std::string_view encoded;  // JPEG or PNG, as a dataset stores it. Untrusted.
  Size size;                 // What the record says it measures.
  Rect crop;                 // Within `size`.
  bool flip = false;         // Mirror left to right.
  Size target;
  std::string_view jpeg_index;  // The record's, if it has one. Untrusted.
};

// Decodes no more than the crop needs and resizes it, antialiased, into `rgb`, which holds
// target.width * target.height * 3 bytes. Throws BadImage. Any thread may call it.
void DecodeCrop(const CropSpec& spec, std::span<std::uint8_t> rgb);

// Whether DecodeCrop, given `jpeg_index`, would decode `encoded` rightly. Throws BadImage.
bool IsIndexOf(std::string_view jpeg_index, std::string_view encoded);

}  // namespace shardline::image
