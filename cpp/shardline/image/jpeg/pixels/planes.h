#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "shardline/image/jpeg/entropy/lanes.h"
#include "shardline/image/jpeg/pixels/idct.h"
#include "shardline/image/resize/resize.h"
#include "shardline/image/scratch.h"

namespace shardline::image::jpeg {

// One component's pixels, under the spans that a crop touches.
struct Plane {
  Strip strip;  // How one row of blocks in a span is laid out.
  int strips_per_span = 0;
  std::size_t first_coefficient = 0;  // Of those strips, in a lane's coefficients.
  OutputLines rows;
  Box crop;  // In these pixels.
};

// Where a crop's coefficients go, and the pixels that they become.
class Planes {
 public:
  // `reduction` is 1, 2, 4 or 8, and 1 for MCUs over 16 pixels wide. A component with less
  // detail is reduced less. A thread may have only one Planes at a time.
  Planes(const Scan& scan, Rect crop, int reduction);

  // The MCUs to decode. They begin with a span.
  const Rect& mcus() const { return mcus_; }
  const std::vector<Plane>& all() const { return planes_; }

  WantedCoefficients Wanted() const;

  // Points each slot at its place in a strip, and clears the strips.
  void Arrange(DecodingLanes& lanes) const;

  // Turns the coefficients of the span that starts at MCU (x, y) into pixels.
  void Paint(int x, int y, std::int16_t* coefficients, const Kernels& kernels) const;

 private:
  std::size_t LayOut(Rect crop, int reduction);
  std::size_t BytesOf(const Plane& plane) const;

  const Scan& scan_;
  Rect mcus_;
  std::vector<Plane> planes_;
  std::size_t coefficient_count_ = 0;
  Scratch pixels_;
};

struct PlaneCrop {
  InputLines rows;  // One component's pixels.
  Box box;
};

// `rect` among a component's pixels, when each of its blocks makes `side` by `side` of them.
Box InPlane(const Scan& scan, const Component& component, int side, Rect rect);

// Resizes the scan's components and packs them into `out`, as grey or RGB. Each goes straight to
// the target's size, so colour is never upsampled to the source's.
void Compose(const Scan& scan, std::span<const PlaneCrop> planes, Size target, bool flip,
             std::uint8_t* out, const Kernels& kernels);

}  // namespace shardline::image::jpeg
