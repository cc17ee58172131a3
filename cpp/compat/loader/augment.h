#include "shardline/loader/augment.h"

namespace shardline::loader {

// For a square target.
inline image::Rect EvaluationCrop(image::Size size, EvalCrop crop) {
  return EvaluationCropFor({1, 1}, size, crop);
}
inline image::Rect RandomCrop(image::Size size, Augment augment, Random& random) {
  return RandomCropFor({1, 1}, size, augment, random);
}

}  // namespace shardline::loader
