#pragma once

#include <cstdint>
#include <span>

#include "shardline/dataset/format/image_record.h"
#include "shardline/loader/options.h"

namespace shardline::loader {

// With the seed, all that an image's random choices depend on.
struct ImageKey {
  std::uint64_t epoch = 0;
  std::uint64_t id = 0;
  std::uint64_t repeat = 0;
};

// Decodes, crops and augments a record's image into `rgb`. Throws BadImage.
void Render(const dataset::ImageRecord& record, const Options& options, const ImageKey& key,
            image::Size target, std::span<std::uint8_t> rgb);

}  // namespace shardline::loader
