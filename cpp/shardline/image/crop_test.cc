#include "shardline/image/crop.h"

#include <random>

#include "shardline/image/encode.h"
#include "shardline/image/jpeg/index.h"
#include "shardline/image/resize/resize.h"
#include "shardline/image/test_decode.h"
#include "shardline/image/test_jpegs.h"
#include "shardline/image/test_pictures.h"
#include "shardline/testing/helpers.h"

namespace shardline::image {
namespace {

std::vector<std::uint8_t> Cropped(const CropSpec& spec) {
  std::vector<std::uint8_t> rgb(Area(spec.target) * 3);
  DecodeCrop(spec, rgb);
  return rgb;
}

// Small targets make the DCT scale, and odd offsets give its crops fractional edges.
void ExpectCropsMatchAFullDecode(const std::string& file, const std::string& index = {}) {
  const Pixels whole = Decode(file);
  const auto [width, height] = whole.size;
  std::minstd_rand random(file.size());
  for (int round = 0; round < 40; ++round) {
    Rect crop{0, 0, 1 + static_cast<int>(random() % width),
              1 + static_cast<int>(random() % height)};
    crop.x = round % 5 == 0 ? width - crop.width : random() % (width - crop.width + 1);
    crop.y = round % 7 == 0 ? height - crop.height : random() % (height - crop.height + 1);
    const int side = 4 << round % 4;
    const CropSpec spec{file, whole.size, crop, round % 3 == 0, {side, side + 1}, index};
    std::vector<std::uint8_t> expected(Area(spec.target) * 3);
    Resize({RowsOf(whole), 3, Reduced(crop), spec.target, spec.flip}, expected.data());
    ASSERT_GT(Psnr(Cropped(spec), expected), 32)
        << crop.width << "x" << crop.height << "+" << crop.x << "+" << crop.y << " to " << side;
  }
}

TEST(DecodeCrop, MatchesAFullDecodeForEverySamplingAndCoding) {
  const Pixels picture = WavePicture({203, 157}, 3);
  for (const Size luma : {Size{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {3, 2}, {4, 2}}) {
    for (JpegRecipe recipe : {JpegRecipe{},
                              {.restart_interval = 3},
                              {.colours = JCS_RGB},
                              {.progressive = true},
                              {.arithmetic = true}}) {
      recipe.sampling[0] = luma;
      SCOPED_TRACE(recipe.Describe());
      const std::string file = MakeJpeg(picture, recipe);
      ExpectCropsMatchAFullDecode(file);
      const std::string index = jpeg::IndexOf(JpegReader(file));
      ASSERT_EQ(index.empty(), recipe.progressive || recipe.arithmetic);
      if (!index.empty()) ExpectCropsMatchAFullDecode(file, index);
    }
  }
  ExpectCropsMatchAFullDecode(EncodePng(picture));
}

TEST(DecodeCrop, GreyBecomesThreeChannels) {
  const Pixels grey = WavePicture({20, 10}, 1);
  std::vector<std::uint8_t> expected;
  for (const std::uint8_t value : grey.data) expected.insert(expected.end(), 3, value);
  for (const std::string& file : {EncodePng(grey), EncodeJpeg(grey, 100)}) {
    EXPECT_GT(Psnr(Cropped({file, grey.size, {0, 0, 20, 10}, false, grey.size}), expected), 50);
  }
}

TEST(DecodeCrop, LeavesToLibjpegWhatAnotherPicturesIndexCannotFind) {
  const Pixels picture = NoisePicture({90, 40}, 3);
  const std::string file = EncodeJpeg(picture, 90);
  const auto crop = [&](const std::string& index) {
    return Cropped({file, picture.size, {3, 9, 80, 30}, false, {30, 20}, index});
  };
  std::string index = jpeg::IndexOf(JpegReader(file));
  EXPECT_NE(crop(index), crop(""));  // The two decoders round differently.
  EXPECT_EQ(crop(jpeg::IndexOf(JpegReader(EncodeJpeg(picture, 80)))), crop(""));
  index[0] = kJpegIndexVersion + 1;
  EXPECT_EQ(crop(index), crop(""));
}

TEST(DecodeCrop, RefusesWhatDisagreesWithTheRecord) {
  const Pixels picture = NoisePicture({40, 40}, 3);
  for (const std::string& file : {EncodePng(picture), EncodeJpeg(picture, 90)}) {
    const auto crop = [](const CropSpec& spec) { return [=] { Cropped(spec); }; };
    const std::string half = file.substr(0, file.size() / 2);
    EXPECT_THAT(crop({file, {80, 40}, {40, 0, 40, 40}, false, {8, 8}}), Refuses(reason::kCorrupt));
    EXPECT_THAT(crop({half, {40, 40}, {0, 0, 40, 40}, false, {8, 8}}), Refuses(reason::kTruncated));
    EXPECT_THAT(crop({file, {40, 40}, {1, 0, 40, 40}, false, {8, 8}}),
                Fails(ErrorKind::kUsage, "not within"));
  }
}

}  // namespace
}  // namespace shardline::image
