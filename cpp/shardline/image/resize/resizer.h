#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "shardline/image/resize/filter.h"
#include "shardline/image/resize/resize.h"

namespace shardline::image {

// Does Resize's work a strip of rows at a time, so that the caller can use each while it is in
// cache. One serves every picture that has the request's geometry.
class Resizer {
 public:
  static constexpr int kStripRows = 32;

  // `request` has been through ShrinkInStages.
  Resizer(const ResizeRequest& request, const Kernels& kernels);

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

// A request that gives the same picture in one step. Where `request` shrinks too much for that,
// the result reads from `stage`.
ResizeRequest ShrinkInStages(ResizeRequest request, Pixels& stage, const Kernels& kernels);

}  // namespace shardline::image
