#include "shardline/image/resize/resize.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "shardline/image/resize/resizer.h"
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

void ResizeAtOnce(const ResizeRequest& request, std::uint8_t* out, const Kernels& kernels) {
  const auto [width, height] = request.target;
  const std::size_t row_bytes = width * request.channels;
  thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, Resizer::kStripRows * Scratch::Stride(row_bytes));
  const OutputLines strip{scratch.data(), Scratch::Stride(row_bytes)};
  const Resizer resizer(request, kernels);
  for (int y = 0; y < height; ++y) {
    if (y % Resizer::kStripRows == 0) resizer.MakeStrip(request.rows, y, strip);
    std::memcpy(out + y * row_bytes, strip[y % Resizer::kStripRows], row_bytes);
  }
}

}  // namespace

ResizeRequest ShrinkInStages(ResizeRequest request, Pixels& stage, const Kernels& kernels) {
  while (true) {
    const Size size{StageLength(request.box.width, request.target.width),
                    StageLength(request.box.height, request.target.height)};
    if (size == request.target) return request;
    Pixels next{size, request.channels, std::vector<std::uint8_t>(Area(size) * request.channels)};
    ResizeAtOnce({request.rows, request.channels, request.box, size}, next.data.data(), kernels);
    stage = std::move(next);
    request.rows = RowsOf(stage);
    request.box = Reduced({0, 0, size.width, size.height});
  }
}

std::size_t ResizeScratchBytes(int width) {
  return 3 * Resizer::kStripRows * Scratch::Stride(3 * width);
}

void Resize(const ResizeRequest& request, std::uint8_t* out, const Kernels& kernels) {
  Pixels stage;
  ResizeAtOnce(ShrinkInStages(request, stage, kernels), out, kernels);
}

}  // namespace shardline::image
