#pragma once

// From a stored image to the pixels that a model sees.

#include <cstdint>
#include <span>

#include "shardline/base/random.h"
#include "shardline/dataset/format/image_record.h"
#include "shardline/loader/options.h"

namespace shardline::loader {

// The whole picture, or for kCenter 7/8 of the largest central crop of the target's aspect.
image::Rect EvaluationCrop(image::Size target, image::Size size, EvalCrop crop);

// Where the whole picture lies in `target`, at its own aspect and centred.
image::Rect PaddedPlace(image::Size size, image::Size target);

// Copies packed grey or RGB pixels to their `place` in `rgb`, and makes the rest of that black.
void PasteOnBlack(const std::uint8_t* picture, int channels, image::Rect place, image::Size target,
                  std::span<std::uint8_t> rgb);

// 3/4 to 4/3 of the target's aspect, and 0.6 (light) or 0.08 (imagenet) to all of the area. Where
// ten draws find none that fits, the largest crop of such an aspect. For a square target that is
// rare, and the crop is central. For others it may be the rule, so the crop lies anywhere.
// kWhole keeps 0.85 to all of each side, whatever the aspect.
image::Rect RandomCrop(image::Size target, image::Size size, Augment augment, Random& random);

// With the seed, all that an image's random choices depend on.
struct ImageKey {
  std::uint64_t epoch = 0;
  std::uint64_t id = 0;
  std::uint64_t repeat = 0;
};

// Decodes, crops and augments a record's image into `rgb`. Throws BadImage.
void Render(const dataset::ImageRecord& record, const Options& options, const ImageKey& key,
            image::Size target, std::span<std::uint8_t> rgb);

}  // namespace shardline::loader
