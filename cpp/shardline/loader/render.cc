#include "shardline/loader/render.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "shardline/image/augment/policy.h"
#include "shardline/image/crop.h"
#include "shardline/loader/order/order.h"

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

Random RandomFor(Stream stream, std::uint64_t seed, const ImageKey& key) {
  if (key.repeat == 0) return {stream, seed, key.epoch, key.id};
  return {stream, seed, key.epoch, key.id, key.repeat};
}

void DecodePadded(image::CropSpec spec, std::span<std::uint8_t> rgb) {
  const image::Size target = spec.target;
  const image::Rect place = PaddedPlace(spec.size, target);
  spec.target = {place.width, place.height};
  std::vector<std::uint8_t> picture(3 * image::Area(spec.target));
  image::DecodeCrop(spec, picture);
  PasteOnBlack(picture.data(), 3, place, target, rgb);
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

void PasteOnBlack(const std::uint8_t* picture, int channels, image::Rect place, image::Size target,
                  std::span<std::uint8_t> rgb) {
  std::ranges::fill(rgb, 0);
  for (int y = place.y; y < place.y + place.height; ++y, picture += channels * place.width) {
    std::uint8_t* out = &rgb[3 * ((static_cast<std::size_t>(y) * target.width) + place.x)];
    if (channels == 3) {
      std::copy_n(picture, 3 * place.width, out);
    } else {
      for (int x = 0; x < place.width; ++x) out = std::fill_n(out, 3, picture[x]);
    }
  }
}

image::Rect RandomCrop(image::Size target, image::Size size, Augment augment, Random& random) {
  if (augment == Augment::kWhole) {
    const auto most_of = [&](int side) {
      return static_cast<int>(std::lround(random.Uniform(0.85, 1) * side));
    };
    const int width = most_of(size.width);
    const int height = most_of(size.height);
    return Anywhere(size, width, height, random);
  }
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

void Render(const dataset::ImageRecord& record, const Options& options, const ImageKey& key,
            image::Size target, std::span<std::uint8_t> rgb) {
  image::CropSpec spec{.encoded = record.encoded,
                       .size = record.size,
                       .crop = EvaluationCrop(target, record.size, options.eval_crop),
                       .target = target,
                       .jpeg_index = record.jpeg_index};
  if (options.training && options.augment != Augment::kNone) {
    Random random = RandomFor(kCropStream, options.seed, key);
    spec.crop = RandomCrop(target, record.size, options.augment, random);
    spec.flip = options.flip && random.Below(2) == 1;
    image::DecodeCrop(spec, rgb);
  } else if (options.eval_crop == EvalCrop::kPad) {
    DecodePadded(spec, rgb);
  } else {
    image::DecodeCrop(spec, rgb);
  }

  if (!options.training) return;
  if (options.policy != Policy::kNone) {
    Random random = RandomFor(kPolicyStream, options.seed, key);
    image::ApplyPolicy(options.policy, random, target, rgb);
  }
  if (options.erase > 0) {
    Random random = RandomFor(kEraseStream, options.seed, key);
    image::RandomErase(options.erase, random, target, rgb);
  }
}

}  // namespace shardline::loader
