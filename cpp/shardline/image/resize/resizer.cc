#include "shardline/image/resize/resizer.h"

#include <algorithm>
#include <vector>

#include "shardline/image/scratch.h"

namespace shardline::image {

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

Resizer::Resizer(const ResizeRequest& request, const Kernels& kernels)
    : kernels_(kernels),
      target_(request.target),
      channels_(request.channels),
      vertical_(request.box.y, request.box.height, target_.height),
      horizontal_(request.box.x, request.box.width, target_.width, request.flip),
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
