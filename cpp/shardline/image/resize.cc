#include "shardline/image/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "shardline/image/scratch.h"

namespace shardline::image {
namespace {

// Output is made in strips of this many rows, which stay in cache. Blending whole rows suits
// vectors and blending along a row does not, so a strip is transposed for its horizontal pass.
constexpr std::size_t kStripRows = 32;

// Past this reduction the rounding of so many taps would show, and we shrink in stages.
constexpr double kMaxReduction = 32;

// The taps that turn `length` pixels, from `start` on, into `count` pixels. They number the
// input from the first pixel touched.
class TriangleFilter {
 public:
  TriangleFilter(double start, double length, int count)
      : origin_(static_cast<int>(start)),
        extent_(static_cast<int>(std::ceil(start + length)) - origin_),
        taps_(count) {
    const double step = length / count;
    const double radius = std::max(step, 1.0);
    const auto most_taps = static_cast<std::size_t>(2 * radius) + 2;
    weights_.resize(most_taps * count);
    for (int i = 0; i < count; ++i) {
      taps_[i] = Sample(start - origin_ + (i + 0.5) * step, radius, &weights_[most_taps * i]);
    }
  }

  int origin() const { return origin_; }
  int extent() const { return extent_; }
  const Taps* taps() const { return taps_.data(); }
  void Mirror() { std::ranges::reverse(taps_); }

 private:
  Taps Sample(double centre, double radius, std::int16_t* weights) const {
    const int first = std::max(static_cast<int>(centre + 0.5 - radius), 0);
    const int end = std::min(static_cast<int>(centre + 0.5 + radius), extent_);
    const auto height = [&](int x) { return std::max(radius - std::abs(x + 0.5 - centre), 0.0); };
    double total = 0;
    for (int x = first; x < end; ++x) total += height(x);

    // Rounding the running sum, not each weight, makes the weights add up to exactly one.
    const double scale = (kWeightOne + 0.5) / total;
    double sum = 0;
    int given = 0;
    for (int x = first; x < end; ++x) {
      sum += height(x);
      const int due = static_cast<int>(sum * scale);
      weights[x - first] = static_cast<std::int16_t>(due - given);
      given = due;
    }
    return {first, end - first, weights};
  }

  int origin_;
  int extent_;
  std::vector<Taps> taps_;
  std::vector<std::int16_t> weights_;
};

void ResizeAtOnce(const ResizeRequest& request, std::uint8_t* out, const Kernels& kernels) {
  const auto [width, height] = request.target;
  const std::size_t channels = request.channels;
  const TriangleFilter vertical(request.box.y, request.box.height, height);
  TriangleFilter horizontal(request.box.x, request.box.width, width);
  if (request.flip) horizontal.Mirror();

  const InputLines source{request.rows[vertical.origin()] + horizontal.origin() * channels,
                          request.rows.stride};
  const std::size_t source_bytes = horizontal.extent() * channels;
  const std::size_t out_bytes = width * channels;
  const std::size_t column_bytes = kStripRows * channels;

  // Each of the four steps reads one half of the scratch space and writes the other.
  const std::size_t stride = Scratch::Stride(std::max(source_bytes, out_bytes));
  thread_local std::vector<std::uint8_t> buffer;
  const Scratch scratch(buffer, 2 * kStripRows * stride);
  std::uint8_t* const a = scratch.data();
  std::uint8_t* const b = a + kStripRows * stride;

  for (int y = 0; y < height; y += kStripRows) {
    const std::size_t rows = std::min<std::size_t>(kStripRows, height - y);
    kernels.blend(source, vertical.taps() + y, rows, source_bytes, {a, stride});
    kernels.transpose({a, stride}, source_bytes, rows, {b, kStripRows});
    kernels.blend({b, column_bytes}, horizontal.taps(), width, column_bytes, {a, column_bytes});
    kernels.transpose({a, kStripRows}, rows, out_bytes, {b, stride});
    for (std::size_t row = 0; row < rows; ++row) {
      std::memcpy(out + (y + row) * out_bytes, b + row * stride, out_bytes);
    }
  }
}

// The length that one stage brings an axis to: the target, or well above it.
int StageLength(double length, int target) {
  if (length <= kMaxReduction * target) return target;
  return std::max(8 * target, static_cast<int>(length / kMaxReduction));
}

}  // namespace

std::size_t ResizeScratchBytes(int width) { return 2 * kStripRows * Scratch::Stride(3 * width); }

void Resize(const ResizeRequest& request, std::uint8_t* out, const Kernels& kernels) {
  const Size size{StageLength(request.box.width, request.target.width),
                  StageLength(request.box.height, request.target.height)};
  if (size == request.target) {
    ResizeAtOnce(request, out, kernels);
    return;
  }
  Pixels stage{size, request.channels, std::vector<std::uint8_t>(Area(size) * request.channels)};
  ResizeAtOnce({request.rows, request.channels, request.box, size}, stage.data.data(), kernels);
  const Box whole = Reduced({0, 0, size.width, size.height});
  Resize({RowsOf(stage), stage.channels, whole, request.target, request.flip}, out, kernels);
}

}  // namespace shardline::image
