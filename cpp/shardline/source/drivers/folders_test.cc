#include <sys/stat.h>

#include <filesystem>

#include "shardline/base/json/json.h"
#include "shardline/source/test_source.h"
#include "shardline/source/text/lines.h"

namespace shardline::source {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Folders : public OnEachStorage {
 protected:
  Options Photos() const { return {.source = At("photos")}; }
};
INSTANTIATE_TEST_SUITE_P(, Folders, testing::Values("disk", "bucket"));

TEST_P(Folders, TheTopFolderIsTheClass) {
  Touch({"photos/cat/a.JPEG", "photos/cat/deep/er/b", "photos/猫/d.png", "photos/caf\xe9/e.jpg",
         "photos/cafe\u0301/f.jpg", "photos/caf\u00e9/g.jpg"});
  Write("photos/big dog/c.odd", "GIF89a");
  EXPECT_THAT(Entries(Photos()),
              ElementsAre("big dog/c.odd: big dog", "cafe\u0301/f.jpg: caf\u00e9",
                          "caf\u00e9/g.jpg: caf\u00e9", "caf\xe9/e.jpg: caf\xe9", "cat/a.JPEG: cat",
                          "cat/deep/er/b: cat", "猫/d.png: 猫"));
  EXPECT_EQ(layout().description, "class folders");
}

TEST_P(Folders, AccountsForWhatIsNoImage) {
  Touch({"photos/cat/a.jpg", "photos/cat/._a.jpg", "photos/cat/a.xml", "photos/cat/Thumbs.db",
         "photos/__MACOSX/cat/b.jpg", "photos/.ipynb_checkpoints/c.jpg", "photos/loose.jpg",
         "photos/Makefile"});
  EXPECT_THAT(
      Entries(Photos()),
      ElementsAre(".ipynb_checkpoints/c.jpg: ignored hidden", "Makefile: ignored not_an_image",
                  "__MACOSX/cat/b.jpg: ignored system_file", "cat/._a.jpg: ignored hidden",
                  "cat/Thumbs.db: ignored system_file", "cat/a.jpg: cat",
                  "cat/a.xml: ignored not_an_image", "loose.jpg: rejected unlabelled"));
}

TEST_P(Folders, AreSplitsOnlyIfAllAreNamedSo) {
  Touch({"photos/Train/cat/a.jpg", "photos/dev/cat/b.jpg", "photos/notes/TODO"});
  EXPECT_THAT(Entries(Photos()),
              ElementsAre("Train/cat/a.jpg: cat [train]", "dev/cat/b.jpg: cat [validation]",
                          "notes/TODO: ignored not_an_image"));
  EXPECT_THAT(layout().description, HasSubstr("split folders (Train, dev)"));

  Touch({"vehicles/train/a.jpg", "vehicles/bus/b.jpg"});
  EXPECT_THAT(Entries({At("vehicles")}), ElementsAre("bus/b.jpg: bus", "train/a.jpg: train"));
}

TEST_P(Folders, AnUnlabelledTestFolderIsIgnored) {
  Touch({"photos/train/cat/a.jpg", "photos/test/1.jpg", "photos/testing/unknown/2.jpg"});
  EXPECT_THAT(Entries(Photos()), ElementsAre("test/1.jpg: ignored unlabelled_test",
                                             "testing/unknown/2.jpg: ignored unlabelled_test",
                                             "train/cat/a.jpg: cat [train]"));
  EXPECT_THAT(Notes(), HasSubstr("shardline predict"));
}

TEST_P(Folders, OurOwnOutputIsNeverListed) {
  Touch({"photos/train/cat/a.jpg", "photos/out/extracted/b.jpg", "photos/old/sources/plan.json",
         "photos/old/sources/train-00000", "photos/old/train-00000-of-00001.tfrecord",
         "photos/run/dataset/sources/plan.json", "photos/run/checkpoints/checkpoint"});
  EXPECT_THAT(Entries(Photos()), ElementsAre("train/cat/a.jpg: cat [train]"));
  EXPECT_THAT(Listing({At("photos/out")}), Fails(ErrorKind::kUsage, "its own source"));
}

TEST_P(Folders, ValidationMayBeAFolderInsideTheSource) {
  Touch({"photos/cat/a.jpg", "photos/held/cat/b.jpg", "later/cat/c.jpg"});
  EXPECT_THAT(
      Entries({.source = At("photos"), .validation = At("photos/held"), .test = At("later")}),
      ElementsAre("cat/a.jpg: cat [train]", "cat/b.jpg: cat [validation]",
                  "cat/c.jpg: cat [test]"));
  EXPECT_THAT(Listing({.source = At("photos"), .test = At("photos/")}),
              Fails(ErrorKind::kData, "two splits"));
}

TEST_P(Folders, GroupsComeFromThePath) {
  Touch({"photos/ill/p1_left.jpg", "photos/well/p22_right.jpg"});
  Options options = Photos();
  options.group_by_path = R"(/p(\d+)_)";
  EXPECT_THAT(Entries(options),
              ElementsAre("ill/p1_left.jpg: ill {1}", "well/p22_right.jpg: well {22}"));
  options.group_by_path = "left";
  EXPECT_THAT(Listing(options), Fails(ErrorKind::kData, "well/p22_right.jpg"));
  options.group_by_path = "(";
  EXPECT_THAT(Listing(options), Fails(ErrorKind::kUsage, "parenthesis"));
}

TEST_P(Folders, MistakesAreExplained) {
  EXPECT_THAT(Listing(Photos()), Fails(ErrorKind::kNotFound, "photos does not exist"));
  Touch({"photos/1.jpg", "photos/labels.csv", "photos.zip", "good/cat/a.jpg"});
  EXPECT_THAT(Listing(Photos()), Fails(ErrorKind::kData, "1.jpg, labels.csv"));
  EXPECT_THAT(Listing({At("photos.zip")}), Fails(ErrorKind::kData, "no zip or tar file"));
  EXPECT_THAT(Listing({Write("photos.rar", "x")}), Fails(ErrorKind::kUsage, "unpack"));
  EXPECT_THAT(Listing({.source = At("good"), .label_column = "x"}),
              Fails(ErrorKind::kUsage, "--label-column is for label files"));
  EXPECT_THAT(Listing({.source = At("good"), .group_by = "x"}),
              Fails(ErrorKind::kUsage, "--group-by-path"));
}

TEST_P(Folders, ReadsAClassList) {
  EXPECT_THAT(ReadClassList(store(), Write("a.txt", "\uFEFFdog\r\n\r\n cafe\u0301 \r\nant")),
              ElementsAre("dog", "caf\u00e9", "ant"));
  EXPECT_THAT([&] { ReadClassList(store(), Write("b.txt", "dog\ncat\ndog\n")); },
              Fails(ErrorKind::kData, "line 3: 'dog' is on line 1 too"));
}

TEST(FoldersOnDisk, FollowsLinksButNotLoops) {
  namespace fs = std::filesystem;
  const TempFolder top;
  top.Write("photos/train/cat/a.jpg", "x");
  top.Write("elsewhere/b.jpg", "x");
  fs::create_directory(top / "photos/empty");
  fs::create_directory_symlink(top / "elsewhere", top / "photos/train/dog");
  fs::create_directory_symlink("..", top / "photos/train/cat/up");
  fs::create_symlink("nowhere", top / "photos/train/cat/gone.jpg");
  ASSERT_EQ(mkfifo((top / "photos/train/cat/pipe.jpg").c_str(), 0600), 0);
  const auto disk = storage::Open();
  EXPECT_THAT(ListAll(*disk, Divide(*disk, {top / "photos"}, {.ways = 4}).parts),
              ElementsAre("train/cat/a.jpg: cat [train]", "train/cat/gone.jpg: rejected missing",
                          "train/cat/pipe.jpg: ignored special_file",
                          "train/cat/up/: ignored link_loop", "train/dog/b.jpg: dog [train]"));
}

TEST(SourceOptions, SurviveJson) {
  const Options options = OptionsFromJson(Json::parse(CompactJson(
      OptionsToJson({.source = "/caf\xe9/x/../", .label_separator = " ", .multi_label = true}))));
  EXPECT_EQ(options.source, "/caf\xe9");
  EXPECT_EQ(options.root, "");
  EXPECT_EQ(options.label_separator, " ");
  EXPECT_TRUE(options.multi_label);
}

}  // namespace
}  // namespace shardline::source
