#include "shardline/loader/augment.h"

#include <algorithm>
#include <cmath>

namespace shardline::loader {
namespace {

image::Rect Centred(image::Size size, int width, int height) {
  return {(size.width - width) / 2, (size.height - height) / 2, width, height};
}

}  // namespace

image::Rect EvaluationCrop(image::Size size, EvalCrop crop) {
  if (crop == EvalCrop::kFull) return Centred(size, size.width, size.height);
  const int side = std::max(1, std::min(size.width, size.height) * 7 / 8);
  return Centred(size, side, side);
}

image::Rect RandomCrop(image::Size size, Augment augment, Random& random) {
  constexpr int kDraws = 10;
  const double widest = std::log(4.0 / 3.0);
  const double least_area = augment == Augment::kImagenet ? 0.08 : 0.6;
  for (int draw = 0; draw < kDraws; ++draw) {
    const double area = random.Uniform(least_area, 1) * size.width * size.height;
    const double aspect = std::exp(random.Uniform(-widest, widest));
    const auto width = static_cast<int>(std::lround(std::sqrt(area * aspect)));
    const auto height = static_cast<int>(std::lround(std::sqrt(area / aspect)));
    if (width < 1 || height < 1 || width > size.width || height > size.height) continue;
    const auto x = static_cast<int>(random.Below(size.width - width + 1));
    const auto y = static_cast<int>(random.Below(size.height - height + 1));
    return {x, y, width, height};
  }
  return Centred(size, std::min(size.width, size.height * 4 / 3),
                 std::min(size.height, size.width * 4 / 3));
}

}  // namespace shardline::loader
