#pragma once

#include <string>
#include <string_view>

#include "shardline/base/threads/memory_budget.h"
#include "shardline/image/image.h"
#include "shardline/image/rendering.h"

namespace shardline::image {

struct PrepareOptions {
  int resize = 0;                 // Shrink the shorter side to this; 0 keeps the size.
  Format format = Format::kJpeg;  // For images that cannot be stored as they are.
  int quality = 90;
  bool baseline = false;  // Recode progressive, arithmetic and multi-scan JPEGs, losslessly.
  Rendering rendering = {};
  bool as_pixels = false;  // Stop short of encoding.

  bool operator==(const PrepareOptions&) const = default;
};

// An image that TensorFlow decodes upright, in the right colours and without a warning.
struct Prepared {
  std::string encoded;
  Format format = Format::kJpeg;
  Size size;
  int channels = 0;  // 1 or 3
  // Why the bytes differ from the source's, as one stable word such as "resized", "cmyk" or
  // "webp". Empty when they are the source's own.
  std::string_view conversion;
  std::string jpeg_index;  // Empty unless `encoded` is a JPEG that can have one.
  Losses losses = {};
  Pixels pixels = {};   // In place of `encoded`, if they were asked for.
  Size unreduced = {};  // With `pixels`: the upright picture's size before any resizing.
};

// Checks a file through to its last byte, and converts it if it must. Holds a lease on `budget`
// while it decodes. Throws BadImage, which may be Ruined, or kEnvironment when this machine lacks
// the codec. A JPEG that needs no conversion keeps its metadata: see StripMetadata.
Prepared Prepare(std::string file, const PrepareOptions& options, MemoryBudget& budget);

// What Prepare would report or throw of the rendering, for less work. A JPEG is not decoded.
Losses LossesOf(std::string_view file, const Rendering& rendering, MemoryBudget& budget);

// The versions of everything that decides Prepare's bytes, on one line.
std::string CodecVersions();

// Whether work done under the `earlier` versions stands under those of `now`. A codec that was
// absent decided nothing, so installing it spoils no finished shard.
bool CodecsStillMatch(std::string_view earlier, std::string_view now);

}  // namespace shardline::image
