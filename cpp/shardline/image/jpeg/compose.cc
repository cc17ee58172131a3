#include "shardline/image/jpeg/compose.h"

#include "shardline/image/scratch.h"

namespace shardline::image::jpeg {

Box InPlane(const Scan& scan, const Component& component, int side, Rect rect) {
  // Rounding down keeps the box within the pixels, where a third would not be exact.
  const auto scaled = [&](std::int64_t pixels, int block_pixels) {
    constexpr int kSteps = 1024;
    const std::int64_t steps = pixels * side * kSteps / block_pixels;
    return static_cast<double>(steps) / kSteps;
  };
  const auto [width, height] = scan.BlockPixels(component);
  return {scaled(rect.x, width), scaled(rect.y, height), scaled(rect.width, width),
          scaled(rect.height, height)};
}

void Compose(const Scan& scan, std::span<const PlaneCrop> planes, Size target, bool flip,
             std::uint8_t* out, const Kernels& kernels) {
  const auto resize = [&](const PlaneCrop& plane, std::uint8_t* to) {
    Resize({plane.rows, 1, plane.box, target, flip}, to, kernels);
  };
  if (planes.size() == 1) {
    resize(planes.front(), out);
    return;
  }

  const std::size_t count = Area(target);
  static thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, kMaxComponents * Scratch::Stride(count));
  const OutputLines resized{scratch.data(), Scratch::Stride(count)};
  for (int c = 0; c < kMaxComponents; ++c) resize(planes[c], resized[c]);
  if (scan.is_ycbcr) {
    kernels.to_rgb({resized.data, resized.stride}, count, out);
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    for (int c = 0; c < kMaxComponents; ++c) *out++ = resized[c][i];
  }
}

}  // namespace shardline::image::jpeg
