#pragma once

#include <cstdint>
#include <optional>

#include "shardline/image/jpeg/scan.h"

namespace shardline::image::jpeg {

enum class Detail : std::uint8_t {
  kFine,
  kAsJpegKeeps,  // The result is bound for a lossy JPEG with half the resolution in colour.
};

// The whole picture at a smaller size, checked to its end marker. None if libjpeg must do it.
std::optional<Pixels> Shrink(const JpegReader& header, Size target, Detail detail);

}  // namespace shardline::image::jpeg
