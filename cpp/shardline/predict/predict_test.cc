#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <vector>

#include "shardline/image/encode.h"
#include "shardline/predict/batch_decoder.h"
#include "shardline/predict/input_listing.h"
#include "shardline/storage/open.h"
#include "shardline/testing/helpers.h"

namespace shardline::predict {
namespace {

class ImageFilesTest : public testing::Test {
 protected:
  // Each file's name, then the reason if it failed.
  std::vector<std::string> Read(const std::vector<std::string>& paths) {
    InputListing listing(*storage_, paths, std::nullopt);
    BatchDecoder decoder(*storage_, {{2, 1}, loader::EvalCrop::kFull}, 2);
    std::vector<std::string> seen;
    while (const auto image = listing.Next()) {
      std::vector<std::uint8_t> rgb(6);
      const std::string error = decoder.DecodeFiles({image->path}, rgb)[0];
      EXPECT_EQ(rgb[2] < 20 && rgb[3] > 235, error.empty());
      seen.push_back(image->path.substr(folder_.path().size() + 1) + " " +
                     error.substr(0, error.find(':')));
    }
    return seen;
  }

  const TempFolder folder_;
  const std::unique_ptr<storage::Storage> storage_ = storage::Open();
  const std::string jpeg_ = image::EncodeJpeg({{2, 1}, 1, {0, 255}}, 90);
};

TEST_F(ImageFilesTest, PassesOverWhatPackIgnoresAndReportsTheRest) {
  for (const char* name : {"in/a.jpg", "in/deep/b", "in/.c.jpg", "in/Thumbs.db", "in/notes.txt"}) {
    folder_.Write(name, jpeg_);
  }
  folder_.Write("in/empty.jpg", "");
  std::filesystem::create_symlink("nowhere", folder_ / "in/broken.jpg");
  EXPECT_THAT(Read({folder_ / "in/notes.txt", folder_ / "in"}),
              testing::ElementsAre("in/notes.txt ", "in/a.jpg ", "in/broken.jpg missing",
                                   "in/deep/b ", "in/empty.jpg empty"));
}

TEST_F(ImageFilesTest, KeepsTheOrderOverManyPages) {
  std::vector<std::string> expected;
  for (int i = 1000; i < 2100; ++i) {
    folder_.Write(std::to_string(i), jpeg_);
    expected.push_back(std::to_string(i) + " ");
  }
  EXPECT_EQ(Read({folder_.path()}), expected);
}

TEST_F(ImageFilesTest, RefusesAMissingPathBeforeReadingAnything) {
  const std::vector<std::string> paths = {folder_.Write("a.jpg", jpeg_), folder_ / "typo"};
  EXPECT_THAT([&] { InputListing(*storage_, paths, {}); }, Fails(ErrorKind::kNotFound, "typo"));
}

}  // namespace
}  // namespace shardline::predict
