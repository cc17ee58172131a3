#include "shardline/image/augment/draws.h"

#include <cmath>

#include "shardline/image/augment/series.h"

namespace shardline::image::augment {
namespace {

constexpr int kRandAugmentSteps = 2;
constexpr int kRandAugmentBin = 9;

constexpr double kLeastErasedShare = 0.02;
constexpr double kMostErasedShare = 0.33;
constexpr double kLogLeastAspect = -1.2039728043259361;  // Of 0.3.
constexpr double kLogMostAspect = 1.1939224684724346;    // Of 3.3.
constexpr int kErasingAttempts = 10;

// The magnitudes of the last bin.
struct Limits {
  double shear;
  double translate_x;
  double translate_y;
  double degrees;
  double enhancement;
  double dropped_bits;
};

Limits LimitsOf(Policy policy, Size size) {
  if (policy == Policy::kTrivial) return {0.99, 32, 32, 135, 0.99, 6};
  return {0.3, 150.0 * size.width / 331, 150.0 * size.height / 331, 30, 0.9, 4};
}

double MagnitudeOf(Operation operation, const Limits& limits, int bin, bool negative) {
  const auto scaled = [&](double limit) { return limit * bin / kLastBin; };
  const double sign = negative ? -1 : 1;
  switch (operation) {
    case Operation::kShearX:
    case Operation::kShearY:
      return sign * scaled(limits.shear);
    case Operation::kTranslateX:
      return sign * std::floor(scaled(limits.translate_x));
    case Operation::kTranslateY:
      return sign * std::floor(scaled(limits.translate_y));
    case Operation::kRotate:
      return sign * scaled(limits.degrees);
    case Operation::kBrightness:
    case Operation::kColor:
    case Operation::kContrast:
    case Operation::kSharpness:
      return sign * scaled(limits.enhancement);
    case Operation::kPosterize:
      return 8 - std::round(scaled(limits.dropped_bits));
    case Operation::kSolarize:
      return 255 - scaled(255);
    case Operation::kIdentity:
    case Operation::kAutoContrast:
    case Operation::kEqualize:
      break;
  }
  return 0;
}

}  // namespace

int StepCount(Policy policy) {
  if (policy == Policy::kNone) return 0;
  return policy == Policy::kTrivial ? 1 : kRandAugmentSteps;
}

Step StepAt(Policy policy, Operation operation, int bin, bool negative, Size size) {
  return {operation, MagnitudeOf(operation, LimitsOf(policy, size), bin, negative)};
}

Step DrawStep(Policy policy, Random& random, Size size) {
  const auto operation = static_cast<Operation>(random.Below(kOperationNames.size()));
  const int bin = policy == Policy::kTrivial ? random.Below(kLastBin + 1) : kRandAugmentBin;
  const bool negative = random.Below(2) == 1;
  return StepAt(policy, operation, bin, negative, size);
}

Rect DrawErasure(double probability, Random& random, Size size) {
  if (random.Uniform(0, 1) >= probability) return {};
  for (int attempt = 0; attempt < kErasingAttempts; ++attempt) {
    const double area = Area(size) * random.Uniform(kLeastErasedShare, kMostErasedShare);
    const double aspect = Exp(random.Uniform(kLogLeastAspect, kLogMostAspect));
    // IEEE 754 fixes every bit of a square root.
    const int height = std::lround(std::sqrt(area * aspect));
    const int width = std::lround(std::sqrt(area / aspect));
    if (height >= size.height || width >= size.width) continue;
    const int y = random.Below(size.height - height + 1);
    const int x = random.Below(size.width - width + 1);
    return {x, y, width, height};
  }
  return {};
}

}  // namespace shardline::image::augment
