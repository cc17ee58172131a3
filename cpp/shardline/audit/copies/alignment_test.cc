#include "shardline/audit/copies/alignment.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace shardline::audit {
namespace {

// A smooth scene of random waves, seen through a window.
Sketch Waves(unsigned seed, double scale = 1, double shift = 0, double contrast = 1) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> any(-1, 1);
  std::array<std::array<double, 3>, 24> waves{};
  for (auto& wave : waves) wave = {any(random), any(random), 3 * any(random)};
  Sketch sketch{};
  for (std::size_t i = 0; i < sketch.size(); ++i) {
    const std::size_t row = i / kGlimpseSide;
    const double x = ((static_cast<double>(i % kGlimpseSide) - 15.5) * scale) + shift;
    const double y = (static_cast<double>(row) - 15.5) * std::abs(scale);
    double level = 128;
    for (const auto& wave : waves)
      level += 5 * contrast * std::sin((wave[0] * x) + (wave[1] * y) + wave[2]);
    sketch[i] = static_cast<std::uint8_t>(level);
  }
  return sketch;
}

float Agreement(const Sketch& a, const Sketch& b) { return Align(a, b).agreement; }

TEST(Agreement, IsHighForACopyInEitherOrder) {
  for (const Sketch& copy : {Waves(1), Waves(1, 0.8, 2), Waves(1, -1, 3), Waves(1, 1, 0, 0.4)}) {
    EXPECT_GT(Agreement(Waves(1), copy), 0.85);
    EXPECT_EQ(Agreement(Waves(1), copy), Agreement(copy, Waves(1)));
  }
}

TEST(Agreement, IsLowForOtherScenesAndForNothing) {
  for (unsigned seed = 2; seed < 20; ++seed)
    EXPECT_LT(Agreement(Waves(1), Waves(seed)), kLeastAgreement);
  EXPECT_EQ(Agreement({}, {}), 0);
}

}  // namespace
}  // namespace shardline::audit
