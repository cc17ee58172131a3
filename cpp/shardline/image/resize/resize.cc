#include "shardline/image/resize/resize.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "shardline/image/scratch.h"

namespace shardline::image {
namespace {

// Past this reduction the rounding of so many taps would show, and we shrink in stages.
constexpr double kMaxReduction = 32;

// The length that one stage brings an axis to: the target, or well above it.
int StageLength(double length, int target) {
  if (length <= kMaxReduction * target) return target;
  return std::max(8 * target, static_cast<int>(length / kMaxReduction));
}

void ResizeAtOnce(const ResizeSpec& spec, std::uint8_t* out, const Kernels& kernels) {
  const auto [width, height] = spec.target;
  const std::size_t row_bytes = width * spec.channels;
  thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, Resizer::kStripRows * Scratch::Stride(row_bytes));
  const OutputLines strip{scratch.data(), Scratch::Stride(row_bytes)};
  const Resizer resizer(spec, kernels);
  for (int y = 0; y < height; ++y) {
    if (y % Resizer::kStripRows == 0) resizer.MakeStrip(spec.rows, y, strip);
    std::memcpy(out + y * row_bytes, strip[y % Resizer::kStripRows], row_bytes);
  }
}

}  // namespace

ResizeSpec ShrinkInStages(ResizeSpec spec, Pixels& stage, const Kernels& kernels) {
  while (true) {
    const Size size{StageLength(spec.box.width, spec.target.width),
                    StageLength(spec.box.height, spec.target.height)};
    if (size == spec.target) return spec;
    Pixels next{size, spec.channels, std::vector<std::uint8_t>(Area(size) * spec.channels)};
    ResizeAtOnce({spec.rows, spec.channels, spec.box, size}, next.data.data(), kernels);
    stage = std::move(next);
    spec.rows = RowsOf(stage);
    spec.box = Reduced({0, 0, size.width, size.height});
  }
}

std::size_t ResizeScratchBytes(int width) {
  return 3 * Resizer::kStripRows * Scratch::Stride(3 * width);
}

void Resize(const ResizeSpec& spec, std::uint8_t* out, const Kernels& kernels) {
  Pixels stage;
  ResizeAtOnce(ShrinkInStages(spec, stage, kernels), out, kernels);
}

Resizer::TapList::TapList(const Filter& filter)
    : weights(filter.weights.size()), taps(filter.padded_count()) {
  const int count = filter.taps;
  for (int tap = 0; tap < count; ++tap) {
    const std::int16_t* const of_tap = filter.WeightsOfTap(tap);
    for (std::size_t i = 0; i < taps.size(); ++i) weights[i * count + tap] = of_tap[i];
  }
  for (std::size_t i = 0; i < taps.size(); ++i) {
    taps[i] = {filter.first[i], count, &weights[i * count]};
  }
}

Resizer::Resizer(const ResizeSpec& spec, const Kernels& kernels)
    : kernels_(kernels),
      target_(spec.target),
      channels_(spec.channels),
      vertical_(spec.box.y, spec.box.height, target_.height),
      horizontal_(spec.box.x, spec.box.width, target_.width, spec.flip),
      rows_(vertical_),
      columns_(channels_ == 1 && horizontal_.IsNarrow() ? TapList() : TapList(horizontal_)) {}

void Resizer::MakeStrip(InputLines rows, int y, OutputLines out) const {
  const InputLines source{rows[vertical_.origin] + horizontal_.origin * channels_, rows.stride};
  const std::size_t count = std::min(kStripRows, target_.height - y);
  const std::size_t source_bytes = horizontal_.extent * channels_;
  const std::size_t out_bytes = target_.width * channels_;

  // Each step reads one half of the scratch space and writes the other.
  const std::size_t stride = Scratch::Stride(std::max(source_bytes, out_bytes));
  static thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, 2 * kStripRows * stride);
  std::uint8_t* const a = scratch.data();
  std::uint8_t* const b = a + kStripRows * stride;

  kernels_.blend(source, &rows_.taps[y], count, source_bytes, {a, stride});
  if (columns_.taps.empty()) {
    kernels_.blend_across({a, stride}, horizontal_, count, out);
    return;
  }
  // Taps this far apart suit vectors only once columns have become lines.
  const std::size_t column_bytes = kStripRows * channels_;
  kernels_.transpose({a, stride}, source_bytes, count, {b, kStripRows});
  kernels_.blend({b, column_bytes}, columns_.taps.data(), target_.width, column_bytes,
                 {a, column_bytes});
  kernels_.transpose({a, kStripRows}, count, out_bytes, out);
}

}  // namespace shardline::image
