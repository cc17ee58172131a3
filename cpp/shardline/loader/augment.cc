#include "shardline/loader/augment.h"

#include <algorithm>
#include <cmath>

namespace shardline::loader {
namespace {

image::Rect Centred(image::Size size, int width, int height) {
  return {(size.width - width) / 2, (size.height - height) / 2, width, height};
}

image::Rect Anywhere(image::Size size, int width, int height, Random& random) {
  const auto x = static_cast<int>(random.Below(size.width - width + 1));
  const auto y = static_cast<int>(random.Below(size.height - height + 1));
  return {x, y, width, height};
}

// side * numerator / denominator, from 1 to `most`.
int ScaledSide(std::int64_t side, std::int64_t numerator, std::int64_t denominator, int most) {
  return static_cast<int>(std::clamp<std::int64_t>(side * numerator / denominator, 1, most));
}

}  // namespace

image::Rect EvaluationCrop(image::Size target, image::Size size, EvalCrop crop) {
  if (crop != EvalCrop::kCenter) return Centred(size, size.width, size.height);
  const int width = ScaledSide(size.height, target.width, target.height, size.width);
  const int height = ScaledSide(size.width, target.height, target.width, size.height);
  return Centred(size, ScaledSide(width, 7, 8, width), ScaledSide(height, 7, 8, height));
}

image::Rect PaddedPlace(image::Size size, image::Size target) {
  return Centred(target, ScaledSide(target.height, size.width, size.height, target.width),
                 ScaledSide(target.width, size.height, size.width, target.height));
}

image::Rect RandomCrop(image::Size target, image::Size size, Augment augment, Random& random) {
  constexpr int kDraws = 10;
  const double widest = std::log(4.0 / 3.0);
  const double least_area = augment == Augment::kImagenet ? 0.08 : 0.6;
  const double target_aspect = static_cast<double>(target.width) / target.height;
  for (int draw = 0; draw < kDraws; ++draw) {
    const double area = random.Uniform(least_area, 1) * size.width * size.height;
    const double aspect = target_aspect * std::exp(random.Uniform(-widest, widest));
    const auto width = static_cast<int>(std::lround(std::sqrt(area * aspect)));
    const auto height = static_cast<int>(std::lround(std::sqrt(area / aspect)));
    if (width < 1 || height < 1 || width > size.width || height > size.height) continue;
    return Anywhere(size, width, height, random);
  }
  const int width = ScaledSide(size.height, 4 * target.width, 3 * target.height, size.width);
  const int height = ScaledSide(size.width, 4 * target.height, 3 * target.width, size.height);
  return target.width == target.height ? Centred(size, width, height)
                                       : Anywhere(size, width, height, random);
}

}  // namespace shardline::loader
