#pragma once

#include "shardline/image/prepare/prepare.h"
#include "shardline/pack/options.h"

namespace shardline::pack {

// The only way from an option to the pixels. --reuse compares the results, so it misses none.
inline image::PrepareOptions PixelOptions(const Options& options) {
  return {.resize = options.resize.value_or(0),
          .format = options.format,
          .quality = options.quality,
          .baseline = options.progressive == Progressive::kBaseline,
          .rendering = options.rendering};
}

}  // namespace shardline::pack
