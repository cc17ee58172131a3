#pragma once

#include <cstdint>
#include <span>

#include "shardline/dataset/format/image_record.h"

namespace shardline::dataset {

// Resizes all of a record's image to `target`, through its JPEG index if it has one. Throws
// BadImage.
void DecodeWhole(const ImageRecord& record, image::Size target, std::span<std::uint8_t> rgb);

}  // namespace shardline::dataset
