#pragma once

#include <cstdint>

#include "shardline/base/random.h"
#include "shardline/image/image.h"

namespace shardline::loader {

enum class Augment : std::uint8_t { kNone, kLight, kImagenet };
enum class EvalCrop : std::uint8_t { kCenter, kFull };

image::Rect EvaluationCrop(image::Size size, EvalCrop crop);

// Aspect 3/4 to 4/3, and 0.6 (light) or 0.08 (imagenet) to all of the area. Where ten draws find
// none that fits, the largest central crop of such an aspect.
image::Rect RandomCrop(image::Size size, Augment augment, Random& random);

}  // namespace shardline::loader
