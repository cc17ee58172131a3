#include "shardline/image/resize.h"

#include <algorithm>
#include <random>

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
