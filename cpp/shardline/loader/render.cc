#include "shardline/loader/render.h"

#include <algorithm>
#include <vector>

#include "shardline/image/augment/policy.h"
#include "shardline/image/crop.h"
#include "shardline/loader/order/order.h"

namespace shardline::loader {
namespace {

Random RandomFor(Stream stream, std::uint64_t seed, const ImageKey& key) {
  if (key.repeat == 0) return {stream, seed, key.epoch, key.id};
  return {stream, seed, key.epoch, key.id, key.repeat};
}

void DecodePadded(image::CropSpec spec, std::span<std::uint8_t> rgb) {
  const std::size_t width = spec.target.width;
  const image::Rect place = PaddedPlace(spec.size, spec.target);
  spec.target = {place.width, place.height};
  std::vector<std::uint8_t> picture(3 * image::Area(spec.target));
  image::DecodeCrop(spec, picture);
  std::ranges::fill(rgb, 0);
  const std::size_t row = std::size_t{3} * place.width;
  for (int y = 0; y < place.height; ++y) {
    std::copy_n(&picture[y * row], row, &rgb[3 * (((place.y + y) * width) + place.x)]);
  }
}

}  // namespace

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
