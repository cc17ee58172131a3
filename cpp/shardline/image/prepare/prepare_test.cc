#include "shardline/image/prepare/prepare.h"

#include "shardline/image/crop.h"
#include "shardline/image/encode.h"
#include "shardline/image/test_decode.h"
#include "shardline/image/test_jpegs.h"
#include "shardline/image/test_pictures.h"

namespace shardline::image {
namespace {

Prepared Prepare(const std::string& file, const PrepareOptions& options = {}) {
  MemoryBudget budget(1);  // Every lease takes all of it, so a nested one would hang.
  return image::Prepare(file, options, budget);
}

class PrepareTest : public testing::Test {
 protected:
  const Pixels picture = NoisePicture({50, 30}, 3);
  const std::string jpeg = EncodeJpeg(picture, 80);
  const std::string png = EncodePng(picture);
};

TEST_F(PrepareTest, KeepsASoundJpegWhateverTheFormat) {
  for (const Format format : {Format::kJpeg, Format::kPng}) {
    const Prepared prepared = Prepare(jpeg, {.resize = 30, .format = format});
    EXPECT_EQ(prepared.encoded, jpeg);
    EXPECT_EQ(prepared.format, Format::kJpeg);
    EXPECT_EQ(prepared.size, picture.size);
    EXPECT_EQ(prepared.conversion, "");
  }
}

TEST_F(PrepareTest, PngIsLossless) {
  const Prepared prepared = Prepare(png, {.format = Format::kPng});
  EXPECT_EQ(prepared.format, Format::kPng);
  EXPECT_EQ(Decode(prepared.encoded).data, picture.data);
}

TEST_F(PrepareTest, ShrinksTheShorterSideAndNeverEnlarges) {
  for (const std::string& file : {jpeg, png}) {
    const Prepared prepared = Prepare(file, {.resize = 10});
    EXPECT_EQ(prepared.size, (Size{17, 10}));
    EXPECT_EQ(Decode(prepared.encoded).size, prepared.size);
    EXPECT_EQ(prepared.conversion, "resized");
    EXPECT_EQ(Prepare(file, {.resize = 40}).size, picture.size);
  }
}

TEST_F(PrepareTest, ShrinksWhatIsTooLongForAJpeg) {
  const Prepared prepared = Prepare(EncodePng(BlankPixels({131'000, 4}, 1)));
  EXPECT_EQ(prepared.size, (Size{65'500, 2}));
  EXPECT_EQ(prepared.conversion, "oversized");
}

TEST_F(PrepareTest, RepairsWithoutChangingAPixel) {
  const std::size_t end = jpeg.size() - 2;
  for (const std::string& file :
       {std::string(jpeg).insert(jpeg.find("\xff\xdb"), "stray"), jpeg.substr(0, end),
        std::string(jpeg).insert(end, 40, '\0'), std::string(jpeg).replace(11, 1, "\x07")}) {
    const Prepared prepared = Prepare(file);
    EXPECT_EQ(prepared.conversion, "repaired");
    EXPECT_EQ(Decode(prepared.encoded).data, Decode(jpeg).data);
    EXPECT_EQ(Prepare(prepared.encoded).conversion, "");
  }
}

TEST_F(PrepareTest, RecodesWhatCannotBeIndexedWithoutChangingAPixel) {
  EXPECT_EQ(Prepare(jpeg, {.baseline = true}).encoded, jpeg);
  for (const J_COLOR_SPACE colours : {JCS_YCbCr, JCS_RGB, JCS_GRAYSCALE}) {
    for (const Size luma : {Size{1, 1}, Size{2, 2}, Size{4, 1}}) {
      for (const auto& [progressive, arithmetic] :
           {std::pair(true, false), {false, true}, {true, true}}) {
        const JpegRecipe recipe{.colours = colours,
                                .sampling = {{luma, {1, 1}, {1, 1}}},
                                .progressive = progressive,
                                .arithmetic = arithmetic};
        SCOPED_TRACE(recipe.Describe());
        const std::string file = MakeJpeg(picture, recipe);
        EXPECT_EQ(Prepare(file).encoded, file);
        const Prepared prepared = Prepare(file, {.baseline = true});
        EXPECT_EQ(prepared.conversion, "recoded");
        EXPECT_EQ(Decode(prepared.encoded).data, Decode(file).data);
        EXPECT_NE(prepared.jpeg_index, "");
        EXPECT_TRUE(IsIndexOf(prepared.jpeg_index, prepared.encoded));
      }
    }
  }
}

TEST_F(PrepareTest, RecodingChangesNeitherTheVerdictNorThePixelsOfADamagedFile) {
  using Verdict = std::pair<std::string, std::vector<std::uint8_t>>;
  const auto verdict = [](const std::string& file, bool baseline) -> Verdict {
    try {
      return {"", Decode(Prepare(file, {.baseline = baseline}).encoded).data};
    } catch (const BadImage& bad) {
      return {bad.what(), {}};
    }
  };
  const std::string whole = MakeJpeg(picture, {.quality = 50, .progressive = true});
  for (std::size_t at = 2; at < whole.size(); at += 3) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    const std::string cut = whole.substr(0, at);
    const std::string fewer_scans = whole.substr(0, whole.find("\xff\xda", at)) + "\xff\xd9";
    for (const std::string& file : {flipped, cut, fewer_scans}) {
      ASSERT_EQ(verdict(file, true), verdict(file, false)) << at;
    }
  }
}

TEST_F(PrepareTest, EveryCutIntoThePictureIsTruncated) {
  for (const std::string& file : {jpeg, png}) {
    for (std::size_t length = 8; length < file.size() - 3; length += 3) {
      ASSERT_THAT([&] { Prepare(file.substr(0, length)); }, Refuses(reason::kTruncated)) << length;
    }
  }
}

TEST_F(PrepareTest, AnUnfinishedDownloadIsNotRepaired) {
  const std::string file = jpeg.substr(0, 900) + std::string(50'000, '\0');
  EXPECT_THAT([&] { Prepare(file); }, Refuses(reason::kTruncated));
}

TEST(CodecVersions, InstallingAMissingCodecSpoilsNothing) {
  EXPECT_TRUE(CodecsStillMatch(CodecVersions(), CodecVersions()));
  EXPECT_TRUE(CodecsStillMatch("png 1, tiff absent", "png 1, tiff 4"));
  EXPECT_FALSE(CodecsStillMatch("png 1, tiff 4", "png 1, tiff 5"));
  EXPECT_FALSE(CodecsStillMatch("png 1, tiff absent", "png 2, tiff 4"));
}

}  // namespace
}  // namespace shardline::image
