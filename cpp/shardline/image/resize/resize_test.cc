#include "shardline/image/resize/resize.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "shardline/image/resize/filter.h"
#include "shardline/image/test_pictures.h"

namespace shardline::image {
namespace {

using Samples = std::vector<std::uint8_t>;

Samples Resized(const Pixels& source, Box box, Size target, bool flip = false,
                const Kernels& kernels = VectorKernels().front()) {
  Samples out(Area(target) * source.channels);
  Resize({RowsOf(source), source.channels, box, target, flip}, out.data(), kernels);
  return out;
}

TEST(Resize, EveryVectorTargetGivesThePlainBytes) {
  std::minstd_rand random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int round = 0; round < 200; ++round) {
    const Pixels source = NoisePicture({up_to(150), up_to(150)}, round % 2 == 0 ? 1 : 3);
    Rect eighths{0, 0, up_to(8 * source.size.width), up_to(8 * source.size.height)};
    eighths.x = up_to(8 * source.size.width - eighths.width + 1) - 1;
    eighths.y = up_to(8 * source.size.height - eighths.height + 1) - 1;
    const Box box = Reduced(eighths, 8);
    const Size target{up_to(100), up_to(100)};
    const bool flip = round % 3 == 0;
    const Samples plain = Resized(source, box, target, flip, PlainKernels());
    for (const Kernels& kernels : VectorKernels()) {
      ASSERT_EQ(Resized(source, box, target, flip, kernels), plain) << kernels.name << " " << round;
    }
  }
}

// Grey is filtered along its rows, and colour by way of a transposition.
TEST(Resize, GreyGivesTheBytesOfAnyChannelOfColour) {
  const Pixels colour = NoisePicture({150, 40}, 3);
  const auto red_of = [](const Samples& rgb) {
    Samples red;
    for (std::size_t i = 0; i < rgb.size(); i += 3) red.push_back(rgb[i]);
    return red;
  };
  const Pixels grey{colour.size, 1, red_of(colour.data)};
  for (int eighths = 1; eighths < 8 * 149; eighths += 3) {
    const Box box = Reduced({eighths % 8, 3, eighths, 300}, 8);
    const Size target{33 + eighths % 32, 35};
    const bool flip = eighths % 2 == 0;
    const Samples expected = red_of(Resized(colour, box, target, flip));
    for (const Kernels& kernels : VectorKernels()) {
      ASSERT_EQ(Resized(grey, box, target, flip, kernels), expected) << kernels.name << eighths;
    }
  }
}

// Each input's weight in one output. Shards hold the results, so not even a rounding may change.
std::vector<int> WeightsByDefinition(double centre, double radius, int inputs) {
  const int first = std::max(static_cast<int>(centre + 0.5 - radius), 0);
  const int end = std::min(static_cast<int>(centre + 0.5 + radius), inputs);
  std::vector<double> sums{0};
  for (int x = first; x < end; ++x) {
    sums.push_back(sums.back() + std::max(radius - std::abs(x + 0.5 - centre), 0.0));
  }
  const double scale = (kWeightOne + 0.5) / sums.back();
  std::vector<int> weights(inputs);
  for (int k = 0; k < end - first; ++k) {
    weights[first + k] = static_cast<int>(sums[k + 1] * scale) - static_cast<int>(sums[k] * scale);
  }
  return weights;
}

TEST(Resize, FiltersHaveTheWeightsOfTheirDefinition) {
  for (int eighths = 1; eighths < 2000; ++eighths) {
    const double start = eighths % 11 / 8.0;
    const double length = eighths / 8.0;
    const int count = 8 + eighths % 61;
    const Filter filter(start, length, count);
    const double step = length / count;
    for (int i = 0; i < count; ++i) {
      std::vector<int> weights(filter.extent);
      for (int k = 0; k < filter.taps; ++k)
        weights.at(filter.first[i] + k) = filter.WeightsOfTap(k)[i];
      const double centre = start - filter.origin + (i + 0.5) * step;
      ASSERT_EQ(weights, WeightsByDefinition(centre, std::max(step, 1.0), filter.extent))
          << eighths;
    }
  }
}

TEST(Kernels, EachTargetHasItsOwnCode) {
  const std::vector<Kernels>& all = VectorKernels();
  EXPECT_EQ(std::ranges::adjacent_find(all, {}, &Kernels::blend), all.end());
}

TEST(Resize, TheSameSizeIsACopy) {
  const Pixels source = NoisePicture({67, 45}, 3);
  EXPECT_EQ(Resized(source, {0, 0, 67, 45}, source.size), source.data);
}

TEST(Resize, WeighsNeighboursByATriangle) {
  EXPECT_EQ(Resized({{2, 1}, 1, {0, 200}}, {0, 0, 2, 1}, {4, 1}), (Samples{0, 50, 150, 200}));
  EXPECT_EQ(Resized({{1, 4}, 1, {0, 70, 140, 210}}, {0, 0, 1, 4}, {1, 2}), (Samples{50, 160}));
}

TEST(Resize, FlipMirrorsPixelsAndNotChannels) {
  EXPECT_EQ(Resized({{2, 1}, 3, {1, 2, 3, 4, 5, 6}}, {0, 0, 2, 1}, {2, 1}, true),
            (Samples{4, 5, 6, 1, 2, 3}));
}

TEST(Resize, AFlatColourSurvivesAnyReduction) {
  for (const int width : {3, 250, 4000, 200'000}) {
    for (const int value : {0, 1, 5, 128, 254, 255}) {
      const Pixels source{{width, 1}, 1, Samples(width, value)};
      EXPECT_EQ(Resized(source, Reduced({0, 0, width, 1}), {2, 1}), Samples(2, value)) << width;
    }
  }
}

}  // namespace
}  // namespace shardline::image
