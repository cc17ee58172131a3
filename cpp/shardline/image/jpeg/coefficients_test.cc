// Our decoder's coefficients against libjpeg-turbo's.

#include <cstring>
#include <random>
#include <utility>

#include "shardline/image/codecs/jpeg/jpeg.h"
#include "shardline/image/jpeg/indexed_crop.h"
#include "shardline/image/test_jpegs.h"
#include "shardline/image/test_pictures.h"

namespace shardline::image::jpeg {
namespace {

// In place of the inverse DCT: shows one byte of each coefficient as a pixel of its block.
template <int kByte>
void ShowCoefficients(const Strip& strip, std::int16_t* coefficients, OutputLines out) {
  for (std::size_t x = 0; x < strip.width; ++x) {
    const std::size_t block = x / strip.side;
    std::int16_t* const row = coefficients + x % strip.side * strip.width;
    for (int v = 0; v < strip.side; ++v) {
      out[v][x] = std::exchange(row[strip.Column(block, v)], 0) >> 8 * kByte;
    }
  }
}

// Counts the blocks under `crop` that differ in that byte of some coefficient.
template <int kByte>
int WrongBlocks(const std::string& file, Rect crop, int reduction) {
  const JpegReader header(file);
  const Scan scan = DescribeScan(header).value();
  const std::string index = IndexOf(header);
  const Planes planes(scan, crop, reduction);
  Kernels kernels = VectorKernels().front();
  kernels.inverse_dct = ShowCoefficients<kByte>;
  EXPECT_TRUE(DecodeSpans(scan, Index::Open(index, scan).value(), planes, kernels));

  JpegReader oracle(file);
  jvirt_barray_ptr* const arrays = jpeg_read_coefficients(oracle.info());
  auto* const common = reinterpret_cast<j_common_ptr>(oracle.info());
  const Rect& mcus = planes.mcus();
  int wrong = 0;
  for (std::size_t c = 0; c < scan.components.size(); ++c) {
    const auto [across, down] = scan.components[c].blocks;
    const Plane& plane = planes.all()[c];
    const int side = plane.strip.side;
    for (int y = 0; y < mcus.height * down; ++y) {
      const JBLOCK* const blocks =
          *common->mem->access_virt_barray(common, arrays[c], mcus.y * down + y, 1, FALSE);
      for (int x = 0; x < mcus.width * across; ++x) {
        bool same = true;
        for (int v = 0; v < side; ++v) {
          const std::uint8_t* const ours = plane.rows[y * side + v] + x * side;
          const JCOEF* const theirs = &blocks[mcus.x * across + x][v * kBlockSide];
          for (int u = 0; u < side; ++u) same &= ours[u] == ((theirs[u] >> 8 * kByte) & 255);
        }
        wrong += same ? 0 : 1;
      }
    }
  }
  return wrong;
}

void ExpectLibjpegsCoefficients(const std::string& file, std::minstd_rand& random) {
  const JpegReader header(file);
  ASSERT_NE(IndexOf(header), "");
  const auto [width, height] = header.size();
  const Rect whole{0, 0, width, height};
  EXPECT_EQ(WrongBlocks<0>(file, whole, 1), 0);
  EXPECT_EQ(WrongBlocks<1>(file, whole, 1), 0);

  Rect crop{static_cast<int>(random() % width), static_cast<int>(random() % height)};
  crop.width = 1 + random() % (width - crop.x);
  crop.height = 1 + random() % (height - crop.y);
  const int most = header.ReductionFor({1000, 1000}, {1, 1});
  EXPECT_EQ(WrongBlocks<0>(file, crop, std::min(1 << random() % 4, most)), 0);
}

// All that libjpeg writes: ten blocks at most, and whole ratios.
std::vector<JpegRecipe> EverySampling() {
  std::vector<JpegRecipe> recipes;
  for (int code = 0; code < 1 << 12; ++code) {
    JpegRecipe recipe;
    Size most;
    std::size_t blocks = 0;
    for (int c = 0; c < 3; ++c) {
      const Size size =
          recipe.sampling[c] = {1 + (code >> 4 * c & 3), 1 + (code >> (4 * c + 2) & 3)};
      most = {std::max(most.width, size.width), std::max(most.height, size.height)};
      blocks += Area(size);
    }
    const auto divides = [&](Size size) {
      return most.width % size.width == 0 && most.height % size.height == 0;
    };
    if (blocks <= 10 && std::ranges::all_of(recipe.sampling, divides)) recipes.push_back(recipe);
  }
  return recipes;
}

TEST(JpegCoefficients, MatchForEverySampling) {
  std::minstd_rand random(1);
  const std::vector<JpegRecipe> recipes = EverySampling();
  ASSERT_GT(recipes.size(), 200);
  for (JpegRecipe recipe : recipes) {
    recipe.quality = 1 + random() % 100;
    recipe.restart_interval = random() % 2 == 0 ? 0 : random() % 12;
    recipe.optimised = random() % 2 == 0;
    recipe.colours = std::array{JCS_YCbCr, JCS_YCbCr, JCS_RGB, JCS_GRAYSCALE}[random() % 4];
    SCOPED_TRACE(recipe.Describe());
    const Size size{1 + static_cast<int>(random() % 200), 1 + static_cast<int>(random() % 70)};
    ExpectLibjpegsCoefficients(MakeJpeg(NoisePicture(size, 3), recipe), random);
  }
}

TEST(JpegCoefficients, MatchForEverySizeAndRestartInterval) {
  std::minstd_rand random(2);
  for (int width = 1; width <= 150; ++width) {
    const Size size{width, 1 + width * 7 % 50};
    const JpegRecipe recipe{.sampling = {{{2, 2}, {1, 1}, {1, 1}}},
                            .quality = width % 2 == 0 ? 100 : 60,
                            .restart_interval = width % 31};
    SCOPED_TRACE(fmt::format("{} wide, {}", width, recipe.Describe()));
    const Pixels picture = width % 3 == 0 ? WavePicture(size, 3) : NoisePicture(size, 3);
    ExpectLibjpegsCoefficients(MakeJpeg(picture, recipe), random);
  }
}

// Its bits repeat, so a segment that starts on a wrong guess never falls into step.
TEST(JpegCoefficients, MatchForABlankPicture) {
  std::minstd_rand random(3);
  for (const bool optimised : {false, true}) {
    const Pixels blank = BlankPixels({1001, 203}, 3);
    ExpectLibjpegsCoefficients(MakeJpeg(blank, {.optimised = optimised}), random);
  }
}

bool IsCleanBaseline(const std::string& file) {
  try {
    return DescribeScan(JpegReader(file)) && IsCleanJpeg(file);
  } catch (const BadImage&) {
    return false;
  }
}

TEST(JpegCoefficients, MatchForRealPhotos) {
  const std::vector<RealJpeg> photos = RealJpegs(SHARED_DATA);
  if (photos.empty()) GTEST_SKIP() << "needs the real images in ../shared/data";
  std::minstd_rand random(4);
  int compared = 0;
  for (const auto& [path, bytes] : photos) {
    if (!IsCleanBaseline(bytes)) continue;
    SCOPED_TRACE(path);
    ExpectLibjpegsCoefficients(bytes, random);
    ++compared;
  }
  EXPECT_GT(compared, 640);
}

}  // namespace
}  // namespace shardline::image::jpeg
