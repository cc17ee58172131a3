#pragma once

#include <cstdint>
#include <span>

#include "shardline/image/jpeg/scan.h"
#include "shardline/image/resize/resize.h"

namespace shardline::image::jpeg {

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
