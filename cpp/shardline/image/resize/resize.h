#pragma once

#include <cstdint>

#include "shardline/image/image.h"
#include "shardline/image/simd/kernels.h"

namespace shardline::image {

// A region whose edges may fall inside pixels, as a crop's do once the DCT has scaled it.
struct Box {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;

  bool operator==(const Box&) const = default;
};

struct ResizeRequest {
  InputLines rows;  // Only pixels that `box` touches are read.
  int channels = 0;
  Box box;
  Size target;
  bool flip = false;  // Mirror left to right.
};

// Resamples with an antialiased triangle filter, as Pillow's BILINEAR does, into packed rows.
void Resize(const ResizeRequest& request, std::uint8_t* out,
            const Kernels& kernels = VectorKernels().front());

// The memory that Resize takes for rows this many pixels wide.
std::size_t ResizeScratchBytes(int width);

inline InputLines RowsOf(const Pixels& pixels) {
  return {pixels.data.data(), static_cast<std::size_t>(pixels.size.width) * pixels.channels};
}

// `rect` in a picture made `reduction` times smaller.
inline Box Reduced(Rect rect, double reduction = 1) {
  return {rect.x / reduction, rect.y / reduction, rect.width / reduction, rect.height / reduction};
}

}  // namespace shardline::image
