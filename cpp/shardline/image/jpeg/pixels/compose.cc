#include "shardline/image/jpeg/pixels/compose.h"

#include <array>
#include <memory>

#include "shardline/image/resize/resize.h"
#include "shardline/image/scratch.h"

namespace shardline::image::jpeg {
namespace {

void Interleave(InputLines components, std::size_t count, std::uint8_t* rgb) {
  for (std::size_t i = 0; i < count; ++i) {
    for (int c = 0; c < kMaxComponents; ++c) *rgb++ = components[c][i];
  }
}

}  // namespace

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
  if (planes.size() == 1) {
    Resize({planes[0].rows, 1, planes[0].box, target, flip}, out, kernels);
    return;
  }

  std::array<Pixels, kMaxComponents> stages;
  std::array<InputLines, kMaxComponents> rows;
  std::array<std::shared_ptr<const Resizer>, kMaxComponents> resizers;
  for (int c = 0; c < kMaxComponents; ++c) {
    const ResizeSpec spec =
        ShrinkInStages({planes[c].rows, 1, planes[c].box, target, flip}, stages[c], kernels);
    rows[c] = spec.rows;
    const bool is_alike = c > 0 && planes[c].box == planes[c - 1].box;
    resizers[c] = is_alike ? resizers[c - 1] : std::make_shared<Resizer>(spec, kernels);
  }

  const std::size_t stride = Scratch::Stride(target.width);
  const std::size_t strip_bytes = Resizer::kStripRows * stride;
  static thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, kMaxComponents * strip_bytes);
  const OutputLines strips{scratch.data(), strip_bytes};
  for (int y = 0; y < target.height; ++y, out += 3 * target.width) {
    const int row = y % Resizer::kStripRows;
    if (row == 0) {
      for (int c = 0; c < kMaxComponents; ++c)
        resizers[c]->MakeStrip(rows[c], y, {strips[c], stride});
    }
    const InputLines components{strips.data + row * stride, strip_bytes};
    (scan.is_ycbcr ? kernels.to_rgb : Interleave)(components, target.width, out);
  }
}

}  // namespace shardline::image::jpeg
