#include "shardline/loader/render.h"

#include <algorithm>
#include <vector>

#include "shardline/image/augment/policy.h"
#include "shardline/image/crop.h"
#include "shardline/loader/streams.h"

namespace shardline::loader {
namespace {

Random RandomFor(Stream stream, std::uint64_t seed, const ImageKey& key) {
  if (key.repeat == 0) return {stream, seed, key.epoch, key.id};
  return {stream, seed, key.epoch, key.id, key.repeat};
}

void DecodePadded(image::CropRequest request, std::span<std::uint8_t> rgb) {
  const std::size_t width = request.target.width;
  const image::Rect place = PaddedPlace(request.size, request.target);
  request.target = {place.width, place.height};
  std::vector<std::uint8_t> picture(3 * image::Area(request.target));
  image::DecodeCrop(request, picture);
  std::ranges::fill(rgb, 0);
  const std::size_t row = std::size_t{3} * place.width;
  for (int y = 0; y < place.height; ++y) {
    std::copy_n(&picture[y * row], row, &rgb[3 * (((place.y + y) * width) + place.x)]);
  }
}

}  // namespace

void Render(const dataset::ImageRecord& record, const Options& options, const ImageKey& key,
            image::Size target, std::span<std::uint8_t> rgb) {
  image::CropRequest request{.encoded = record.encoded,
                             .size = record.size,
                             .crop = EvaluationCrop(target, record.size, options.eval_crop),
                             .target = target,
                             .jpeg_index = record.jpeg_index};
  if (options.training && options.augment != Augment::kNone) {
    Random random = RandomFor(kCropStream, options.seed, key);
    request.crop = RandomCrop(target, record.size, options.augment, random);
    request.flip = options.flip && random.Below(2) == 1;
    image::DecodeCrop(request, rgb);
  } else if (options.eval_crop == EvalCrop::kPad) {
    DecodePadded(request, rgb);
  } else {
    image::DecodeCrop(request, rgb);
  }

  if (!options.training) return;
  if (options.policy != Policy::kNone) {
    Random random = RandomFor(kPolicyStream, options.seed, key);
    const bool trivial = options.policy == Policy::kTrivial;
    image::ApplyPolicy(trivial ? image::Policy::kTrivial : image::Policy::kRand, random, target,
                       rgb);
  }
  if (options.erase > 0) {
    Random random = RandomFor(kEraseStream, options.seed, key);
    image::RandomErase(options.erase, random, target, rgb);
  }
}

}  // namespace shardline::loader
