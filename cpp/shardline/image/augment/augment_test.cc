#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/image/augment/draws.h"
#include "shardline/image/augment/series.h"

namespace shardline::image::augment {
namespace {

using Rgb = std::vector<std::uint8_t>;

Rgb Noise(Size size, int least = 0, int most = 255) {
  Random random{Area(size)};
  Rgb rgb(Area(size) * 3);
  for (std::uint8_t& sample : rgb) sample = least + random.Below(most - least + 1);
  return rgb;
}

std::set<const Kernels*> KernelsOfEveryTarget() {
  std::set<const Kernels*> found;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    found.insert(&FastestKernels());
  }
  hwy::SetSupportedTargetsForTest(0);
  found.erase(&PlainKernels());
  return found;
}

void ExpectTargetsAgree(Step step, Size size, const Rgb& source) {
  static const std::set<const Kernels*> targets = KernelsOfEveryTarget();
  ASSERT_FALSE(targets.empty());
  Rgb expected = source;
  Apply(step, size, expected.data(), PlainKernels());
  for (const Kernels* kernels : targets) {
    Rgb rgb = source;
    Apply(step, size, rgb.data(), *kernels);
    ASSERT_TRUE(rgb == expected) << kernels->name << ": "
                                 << kOperationNames[static_cast<int>(step.operation)] << " by "
                                 << step.magnitude << " at " << size.width << " x " << size.height;
  }
}

TEST(AugmentKernels, AgreeAtEveryMagnitude) {
  const Size size{67, 35};
  const Rgb source = Noise(size);
  for (std::size_t i = 0; i < kOperationNames.size(); ++i) {
    for (int bin = -kLastBin; bin <= kLastBin; ++bin) {
      const auto operation = static_cast<Operation>(i);
      ExpectTargetsAgree(StepAt(Policy::kTrivial, operation, std::abs(bin), bin < 0, size), size,
                         source);
    }
  }
}

TEST(AugmentKernels, AgreeAtOddSizes) {
  Random random{1};
  for (int width = 1; width <= 70; ++width) {
    for (const int height : {1, 2, 3, 4, 23}) {
      const Size size{width, height};
      const int least = random.Below(256);
      const Rgb source = Noise(size, least, least + random.Below(256 - least));
      for (int i = 0; i < 40; ++i) {
        ExpectTargetsAgree(DrawStep(Policy::kTrivial, random, size), size, source);
      }
    }
  }
}

TEST(AugmentKernels, AgreeWherePositionsOutgrow32Bits) {
  for (const int side : {kMaxVectorSide, 70'000}) {
    for (const Size size : {Size{side, 2}, Size{24, side}}) {
      const Rgb source = Noise(size);
      ExpectTargetsAgree({Operation::kShearY, 1e-4}, size, source);
      ExpectTargetsAgree({Operation::kRotate, 180}, size, source);
    }
  }
}

TEST(AugmentKernels, AgreeOnTheLargestSums) {
  const Size size{67, 9};
  for (const Operation operation :
       {Operation::kBrightness, Operation::kColor, Operation::kContrast, Operation::kSharpness}) {
    Rgb source = Noise(size, 0, 7);
    for (std::uint8_t& sample : source) sample = sample == 0 ? 0 : 255;
    for (const double magnitude : {-0.99, 0.99}) {
      ExpectTargetsAgree({operation, magnitude}, size, source);
    }
  }
}

TEST(AugmentSeries, MatchLibm) {
  for (int degrees = -180; degrees <= 180; ++degrees) {
    const double x = degrees * std::numbers::pi / 180;
    EXPECT_NEAR(Sin(x), std::sin(x), 1e-14);
    EXPECT_NEAR(Cos(x), std::cos(x), 1e-14);
    EXPECT_NEAR(Exp(x), std::exp(x), 1e-13);
  }
}

TEST(ApplyPolicy, AppliesTheStepsThatItDraws) {
  const Size size{21, 13};
  for (const auto& [policy, steps] :
       {std::pair{Policy::kNone, 0}, {Policy::kTrivial, 1}, {Policy::kRand, 2}}) {
    for (std::uint64_t seed = 0; seed < 50; ++seed) {
      Rgb rgb = Noise(size);
      Rgb expected = rgb;
      Random random{seed};
      Random same{seed};
      ApplyPolicy(policy, random, size, rgb);
      for (int i = 0; i < steps; ++i) Apply(DrawStep(policy, same, size), size, expected.data());
      ASSERT_EQ(rgb, expected);
      ASSERT_EQ(random.Next(), same.Next());
    }
  }
}

TEST(RandomErase, FillsItsBoxWithNoiseAndLeavesTheRest) {
  std::array<int, 256> counts{};
  int erased = 0;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const Size size{static_cast<int>(1 + seed % 37), static_cast<int>(1 + seed % 29)};
    // Only an erased sample can be the same in both.
    Rgb black(Area(size) * 3, 0);
    Rgb white(Area(size) * 3, 255);
    for (Rgb* rgb : {&black, &white}) {
      Random random{seed};
      RandomErase(1, random, size, *rgb);
    }
    Random random{seed};
    const Rect box = DrawErasure(1, random, size);
    for (std::size_t i = 0; i < black.size(); ++i) {
      const int x = i / 3 % size.width - box.x;
      const int y = i / 3 / size.width - box.y;
      if (x >= 0 && x < box.width && y >= 0 && y < box.height) {
        ASSERT_EQ(black[i], white[i]);
        ++counts[black[i]];
        ++erased;
      } else {
        ASSERT_EQ(white[i] - black[i], 255);
      }
    }
  }
  EXPECT_GT(erased, 100'000);
  for (const int count : counts) EXPECT_NEAR(count, erased / 256.0, 5 * std::sqrt(erased / 256.0));
}

TEST(ApplyPolicy, RefusesTooFewBytes) {
  Random random{1};
  Rgb rgb(11);
  EXPECT_THROW(ApplyPolicy(Policy::kTrivial, random, {2, 2}, rgb), Error);
  EXPECT_THROW(RandomErase(1, random, {2, 2}, rgb), Error);
  EXPECT_THROW(ApplyPolicy(Policy::kRand, random, {0, 2}, rgb), Error);
}

}  // namespace
}  // namespace shardline::image::augment
