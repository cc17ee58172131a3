#pragma once

// The random choices of TrivialAugment, RandAugment and random erasing, with torchvision's ranges.

#include "shardline/image/augment/operations.h"
#include "shardline/image/augment/policy.h"

namespace shardline::image::augment {

// Magnitudes come in even bins, from 0 to this.
inline constexpr int kLastBin = 30;

// How many operations a policy applies to an image.
int StepCount(Policy policy);

// What a bin means under kTrivial or kRand. Operations with no direction ignore `negative`.
Step StepAt(Policy policy, Operation operation, int bin, bool negative, Size size);

Step DrawStep(Policy policy, Random& random, Size size);

// Empty when nothing is to be erased.
Rect DrawErasure(double probability, Random& random, Size size);

}  // namespace shardline::image::augment
