#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "shardline/image/image.h"
#include "shardline/image/resize/filter.h"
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

struct ResizeSpec {
  InputLines rows;  // Only pixels that `box` touches are read.
  int channels = 0;
  Box box;
  Size target;
  bool flip = false;  // Mirror left to right.
};

// Resamples with an antialiased triangle filter, as Pillow's BILINEAR does, into packed rows.
void Resize(const ResizeSpec& spec, std::uint8_t* out,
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

// Does Resize's work a strip of rows at a time, so that the caller can use each while it is in
// cache. One serves every picture that has the spec's geometry.
class Resizer {
 public:
  static constexpr int kStripRows = 32;

  // `spec` has been through ShrinkInStages.
  Resizer(const ResizeSpec& spec, const Kernels& kernels);

  // Makes the strip that starts at row `y`. `out` has kStripRows lines, as far apart as
  // Scratch::Stride says, and all of it may be written.
  void MakeStrip(InputLines rows, int y, OutputLines out) const;

 private:
  // A filter in the form that Kernels::blend takes.
  struct TapList {
    TapList() = default;
    explicit TapList(const Filter& filter);

    std::vector<std::int16_t> weights;
    std::vector<Taps> taps;
  };

  const Kernels& kernels_;
  Size target_;
  std::size_t channels_;
  Filter vertical_;
  Filter horizontal_;
  TapList rows_;
  TapList columns_;  // Empty where Kernels::blend_across can do without.
};

// A spec that gives the same picture in one step. Where `spec` shrinks too much for that,
// the result reads from `stage`.
ResizeSpec ShrinkInStages(ResizeSpec spec, Pixels& stage, const Kernels& kernels);

}  // namespace shardline::image
