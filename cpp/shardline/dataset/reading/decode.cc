#include "shardline/dataset/reading/decode.h"

#include "shardline/image/crop.h"

namespace shardline::dataset {

void DecodeWhole(const ImageRecord& record, image::Size target, std::span<std::uint8_t> rgb) {
  image::DecodeCrop({.encoded = record.encoded,
                     .size = record.size,
                     .crop = {0, 0, record.size.width, record.size.height},
                     .target = target,
                     .jpeg_index = record.jpeg_index},
                    rgb);
}

}  // namespace shardline::dataset
