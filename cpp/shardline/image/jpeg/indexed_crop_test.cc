#include "shardline/image/jpeg/indexed_crop.h"

#include <numeric>
#include <random>

#include "shardline/image/codecs/jpeg/jpeg.h"
#include "shardline/image/encode.h"
#include "shardline/image/jpeg/index.h"
#include "shardline/image/jpeg/shrink.h"
#include "shardline/image/test_decode.h"
#include "shardline/image/test_jpegs.h"
#include "shardline/image/test_pictures.h"

namespace shardline::image::jpeg {
namespace {

constexpr std::array<Size, 3> kHalfColour{{{2, 2}, {1, 1}, {1, 1}}};

// Empty where the decoder declines.
std::vector<std::uint8_t> CropOf(const JpegReader& header, const IndexedCrop& spec,
                                 const Kernels& kernels = VectorKernels().front()) {
  std::vector<std::uint8_t> out(Area(spec.target) * header.components());
  if (!DecodeIndexedCrop(DescribeScan(header).value(), spec, out.data(), kernels)) out.clear();
  return out;
}

std::vector<std::uint8_t> ExpectedCrop(const Pixels& whole, Rect crop, Size target) {
  std::vector<std::uint8_t> out(Area(target) * whole.channels);
  Resize({RowsOf(whole), whole.channels, Reduced(crop), target}, out.data());
  return out;
}

TEST(IndexedCrop, EveryVectorTargetGivesThePlainBytes) {
  const Pixels noise = NoisePicture({211, 77}, 3);
  for (const JpegRecipe& recipe : {JpegRecipe{.quality = 100},
                                   {.sampling = kHalfColour, .quality = 5},
                                   {.sampling = kHalfColour, .restart_interval = 5},
                                   {.colours = JCS_GRAYSCALE, .optimised = true}}) {
    const std::string file = MakeJpeg(noise, recipe);
    const JpegReader header(file);
    const Scan scan = DescribeScan(header).value();
    const std::string index = WriteIndex(scan, ParseScan(scan, PlainKernels()).value());
    for (const int reduction : {1, 2, 4, 8}) {
      const IndexedCrop spec{index, {70, 5, 139, 70}, reduction, {45, 37}, true};
      const std::vector<std::uint8_t> plain = CropOf(header, spec, PlainKernels());
      ASSERT_FALSE(plain.empty());
      for (const Kernels& kernels : VectorKernels()) {
        SCOPED_TRACE(fmt::format("{}, 1/{}, {}", kernels.name, reduction, recipe.Describe()));
        EXPECT_EQ(WriteIndex(scan, ParseScan(scan, kernels).value()), index);
        EXPECT_EQ(CropOf(header, spec, kernels), plain);
      }
    }
  }
}

TEST(IndexedCrop, AWholeGreyPictureIsWithinOneOfLibjpegs) {
  const std::string file = MakeJpeg(NoisePicture({130, 50}, 3), {.colours = JCS_GRAYSCALE});
  const JpegReader header(file);
  const auto ours = CropOf(header, {IndexOf(header), {0, 0, 130, 50}, 1, {130, 50}});
  const std::vector<std::uint8_t> theirs = Decode(file).data;
  EXPECT_TRUE(std::ranges::equal(ours, theirs, [](int a, int b) { return std::abs(a - b) <= 1; }));
}

TEST(IndexedCrop, TrainingCropsOfRealPhotosMatchAFullDecode) {
  const std::vector<RealJpeg> photos = RealJpegs(SHARED_DATA "/flowers/roses");
  if (photos.empty()) GTEST_SKIP() << "needs the real images in ../shared/data";
  std::minstd_rand random(1);
  std::vector<double> scores;
  for (const auto& [path, bytes] : photos) {
    const JpegReader header(bytes);
    const auto [width, height] = header.size();
    const auto part_of = [&](int side) {
      return static_cast<int>(side - random() % (side * 3 / 4));
    };
    Rect crop{0, 0, part_of(width), part_of(height)};
    crop.x = random() % (width - crop.width + 1);
    crop.y = random() % (height - crop.height + 1);
    const int side = 224 >> random() % 4;  // The smaller ones reduce in the DCT.
    const Size target{side, side};
    const int reduction = header.ReductionFor({crop.width, crop.height}, target, kReductionMargin);
    scores.push_back(Psnr(CropOf(header, {IndexOf(header), crop, reduction, target}),
                          ExpectedCrop(Decode(bytes), crop, target)));
    EXPECT_GT(scores.back(), 28) << path;
  }
  EXPECT_GT(std::reduce(scores.begin(), scores.end()) / scores.size(), 40);
}

TEST(Shrink, BlockMeansLoseLessThanTheJpegThatFollows) {
  constexpr Size kSource{1203, 1071};
  constexpr Size kTarget{150, 133};
  const Pixels waves = WavePicture(kSource, 3);
  for (const JpegRecipe& recipe : {JpegRecipe{},
                                   {.colours = JCS_GRAYSCALE},
                                   {.sampling = kHalfColour, .restart_interval = 7}}) {
    SCOPED_TRACE(recipe.Describe());
    const std::string file = MakeJpeg(waves, recipe);
    const Pixels whole = Decode(file);
    const Pixels exact{kTarget, whole.channels,
                       ExpectedCrop(whole, {0, 0, kSource.width, kSource.height}, kTarget)};
    const auto score = [&](Detail detail) {
      return Psnr(Shrink(JpegReader(file), kTarget, detail)->data, exact.data);
    };
    EXPECT_GT(score(Detail::kFine), 40);
    EXPECT_GT(score(Detail::kAsJpegKeeps),
              std::min(Psnr(Decode(EncodeJpeg(exact, 90)).data, exact.data), 40.0));
  }
}

TEST(JpegParser, AcceptsNoDamageThatLibjpegNotices) {
  std::minstd_rand random(1);
  int accepted = 0;
  for (const JpegRecipe& recipe : {JpegRecipe{.quality = 50, .optimised = true},
                                   {.sampling = kHalfColour, .restart_interval = 2}}) {
    const std::string sound = MakeJpeg(WavePicture({150, 40}, 3), recipe);
    for (int round = 0; round < 1500; ++round) {
      std::string file = sound;
      file.replace(random() % file.size(), random() % 2, random() % 2, static_cast<char>(random()));
      try {
        if (file == sound || IndexOf(JpegReader(file)).empty()) continue;
      } catch (const BadImage&) {
        continue;
      }
      ++accepted;
      ASSERT_TRUE(IsCleanJpeg(file)) << round;
    }
  }
  EXPECT_GT(accepted, 100);
}

// It is the sanitizers that would see a stray access.
TEST(IndexedCrop, AWrongIndexOfTheRightLengthStaysInBounds) {
  std::minstd_rand random(1);
  const std::string file = MakeJpeg(NoisePicture({200, 60}, 3), {.restart_interval = 11});
  const JpegReader header(file);
  const std::string sound = IndexOf(header);
  int declined = 0;
  for (int round = 0; round < 200; ++round) {
    std::string index = sound;
    const auto entry = [&] { return index.begin() + 1 + 6 * (random() % (index.size() / 6)); };
    const auto first = entry();
    const auto second = entry();
    if (first != second) std::swap_ranges(first, first + 6, second);
    declined += CropOf(header, {index, {0, 0, 200, 60}, 1 << round % 4, {20, 6}}).empty() ? 1 : 0;
  }
  EXPECT_GT(declined, 100);
}

}  // namespace
}  // namespace shardline::image::jpeg
