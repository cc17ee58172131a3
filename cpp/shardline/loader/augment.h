#pragma once

#include <cstdint>

#include "shardline/base/random.h"
#include "shardline/image/image.h"

namespace shardline::loader {

enum class Augment : std::uint8_t { kNone, kLight, kImagenet };
enum class EvalCrop : std::uint8_t { kCenter, kFull, kPad };

// The whole picture, or for kCenter 7/8 of the largest central crop of the target's aspect.
image::Rect EvaluationCrop(image::Size target, image::Size size, EvalCrop crop);

// Where the whole picture lies in `target`, at its own aspect and centred.
image::Rect PaddedPlace(image::Size size, image::Size target);

// 3/4 to 4/3 of the target's aspect, and 0.6 (light) or 0.08 (imagenet) to all of the area. Where
// ten draws find none that fits, the largest crop of such an aspect. For a square target that is
// rare, and the crop is central. For others it may be the rule, so the crop lies anywhere.
image::Rect RandomCrop(image::Size target, image::Size size, Augment augment, Random& random);

}  // namespace shardline::loader
