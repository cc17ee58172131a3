#include "shardline/source/test_source.h"

namespace shardline::source {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class LabelFiles : public OnEachStorage {
 protected:
  Options Csv(const std::string& rows) { return {.source = Write("photos/all.csv", rows)}; }
};
INSTANTIATE_TEST_SUITE_P(, LabelFiles, testing::Values("disk", "bucket"));

TEST_P(LabelFiles, FindsFilesHoweverTheyAreWritten) {
  Touch({"photos/a/1.jpg", "photos/a/1.xml", "photos/a/1-2.PNG", "photos/a/v1.2.jpeg",
         "photos/caf\u00e9/e\u0301.jpg", "photos/bare", "other/x.jpg"});
  EXPECT_THAT(
      Entries(Csv("id,label\n.\\a\\1,x\na/1.jpg,x\na//1-2.png,x\na/v1.2,x\n"
                  "cafe\u0301/\u00e9,x\nbare,x\n../other/x.jpg,x\na/1.png,x\na,x")),
      ElementsAre("../other/x.jpg: x", "a/1-2.PNG: x", "a/1.jpg: x", "a/1.png: rejected missing",
                  "a/v1.2.jpeg: x", "a: rejected missing", "bare: x", "caf\u00e9/e\u0301.jpg: x"));
}

TEST_P(LabelFiles, AnAbsoluteUriStaysWhole) {
  Touch({"photos/a.jpg"});
  const std::string name = GetParam() == "disk" ? "a.jpg" : "gs://bucket/photos/a.jpg";
  EXPECT_THAT(Entries(Csv(At("photos/a.jpg") + ",x")), ElementsAre(name + ": x"));
  EXPECT_THAT(Listing(Csv("https://example.com/a.jpg,x")), Fails(ErrorKind::kData, "copy the"));
}

TEST_P(LabelFiles, RowsForOneImageMustAgree) {
  Touch({"photos/a.jpg", "photos/b.jpg", "photos/b.png"});
  EXPECT_THAT(
      Entries(Csv("a.jpg,x\ntest,a,x\nb.jpg,\nc.jpg,x\nc.jpg,x")),
      ElementsAre("a.jpg: x [test]", "b.jpg: rejected unlabelled", "c.jpg: rejected missing"));
  EXPECT_THAT(
      Listing(Csv("train,a.jpg,x\ntest,./a,x")),
      Fails(ErrorKind::kData, "line 2: a.jpg is in two splits: 'test' here and 'train' on"));
  EXPECT_THAT(Listing(Csv("id,label\nb,x")), Fails(ErrorKind::kData, "line 2: 'b' could be"));

  Options options = Csv("a.jpg,y\na.jpg,x");
  EXPECT_THAT(Listing(options), Fails(ErrorKind::kData, "--multi-label"));
  options.multi_label = true;
  EXPECT_THAT(Entries(options), ElementsAre("a.jpg: x y"));
  EXPECT_TRUE(layout().multi_label);
}

TEST_P(LabelFiles, ALayoutNeedFitOnlyOneOfAnImagesRows) {
  Touch({"photos/x/a.jpg", "photos/y/b.jpg"});
  for (const std::string& rows :
       {"x/a.jpg\n" + At("photos/x/a.jpg"), At("photos/x/a.jpg") + "\nx/a.jpg"}) {
    Options options = Csv(rows + "\ny/b.jpg");
    options.layout = "{class}/*";
    EXPECT_THAT(Entries(options), ElementsAre("x/a.jpg: x", "y/b.jpg: y"));
  }
}

TEST_P(LabelFiles, ARowThatALayoutDoesNotFitStillGivesItsSplit) {
  Touch({"photos/x/a.jpg"});
  const auto with_layout = [&](const std::string& rows) {
    Options options = Csv("path,split\n" + rows);
    options.layout = "{class}/*";
    return options;
  };
  const std::string whole = At("photos/x/a.jpg") + ",test\n";
  EXPECT_THAT(Entries(with_layout(whole + "x/a.jpg,")), ElementsAre("x/a.jpg: x [test]"));
  EXPECT_THAT(Entries(with_layout("x/a.jpg,\n" + whole)), ElementsAre("x/a.jpg: x [test]"));
  EXPECT_THAT(Listing(with_layout(whole + "x/a.jpg,train")), Fails(ErrorKind::kData, "two splits"));
}

TEST_P(LabelFiles, OneFileCannotBeInTwoSources) {
  Touch({"photos/cat/a.jpg"});
  Options options = Csv("cat/a.jpg,cat");
  options.validation = Write("photos/cat/val.csv", "id,label\na,cat");
  EXPECT_THAT(Listing(options), Fails(ErrorKind::kData, "two splits"));
  options.source = At("photos");
  EXPECT_THAT(Listing(options), Fails(ErrorKind::kData, "two splits"));
}

TEST_P(LabelFiles, ImageNetNeedsNoFileMoved) {
  const std::string data = "ILSVRC/Data/CLS-LOC/";
  Touch({data + "train/n01/n01_1.JPEG", data + "val/val_1.JPEG"});
  Options options = {
      .source = At(data + "train"),
      .validation =
          Write("LOC_val_solution.csv", "ImageId,PredictionString\nval_1,n01 1 2 3 4 n01 5 6 7 8")};
  const auto expected = ElementsAre("n01/n01_1.JPEG: n01 [train]", "val_1.JPEG: n01 [validation]");
  EXPECT_THAT(Entries(options), expected);
  EXPECT_THAT(Notes(), HasSubstr("were found in " + At(data + "val/")));
  EXPECT_FALSE(layout().multi_label);

  options.root = At(data + "val");
  EXPECT_THAT(Entries(options), expected);
  EXPECT_EQ(Notes(), "");

  options.validation = Write("val.txt", "val_1.JPEG 65");
  EXPECT_THAT(Listing(options), Fails(ErrorKind::kData, "numbers such as 65"));

  EXPECT_THAT(Entries({.source = At(data), .validation = At("LOC_val_solution.csv")}),
              ElementsAre("train/n01/n01_1.JPEG: n01 [train]", "val_1.JPEG: n01 [validation]"));
}

TEST_P(LabelFiles, EachHasItsOwnRoot) {
  Touch({"one/1.jpg", "two/1.jpg"});
  EXPECT_THAT(Entries({.source = Write("a.csv", "test,1.jpg,x"),
                       .test = Write("b.csv", "1.jpg,y"),
                       .root = At("one"),
                       .test_root = At("two")}),
              ElementsAre("1.jpg: x [test]", "1.jpg: y [test]"));
}

TEST_P(LabelFiles, MetadataReplacesFolderLabels) {
  Touch({"whole/train/a.jpg", "whole/test/b.jpg", "each/train/x/a.jpg", "each/val/dog/b.jpg",
         "each/test/c.jpg", "other/cat/a.jpg"});
  Write("whole/metadata.csv", "file_name,label\ntrain/a.jpg,cat\ntest/b.jpg,dog");
  EXPECT_THAT(Entries({At("whole")}),
              ElementsAre("test/b.jpg: dog [test]", "train/a.jpg: cat [train]"));

  Write("each/train/metadata.jsonl", R"({"file_name": "x/a.jpg", "label": 3})");
  EXPECT_THAT(Entries({At("each")}),
              ElementsAre("test/c.jpg: ignored unlabelled_test", "train/x/a.jpg: 3 [train]",
                          "val/dog/b.jpg: dog [validation]"));

  Write("other/metadata.csv", "camera,lens\nx,y");
  EXPECT_THAT(Entries({At("other")}),
              ElementsAre("cat/a.jpg: cat", "metadata.csv: ignored not_an_image"));
}

TEST_P(LabelFiles, NotesARowThatMakesTheDatasetMultiLabel) {
  Touch({"photos/a.jpg", "photos/b.jpg"});
  Entries(Csv("a.jpg,cat\nb.jpg,dog,ant"));
  EXPECT_THAT(layout().notes,
              ElementsAre(HasSubstr("line 2 of all.csv gives one image several labels")));
}

TEST_P(LabelFiles, FindsPathsFromAnotherMachineByTheirLongestEnd) {
  Touch({"photos/x/cat/1.jpg", "photos/x/dog/1.jpg", "photos/y/2.jpg", "photos/train/3.jpg"});
  EXPECT_THAT(Entries(Csv("C:\\me\\cat\\1.jpg,a\n/no/such/dog/1,b\n/no/such/upload/2.jpg,b\n"
                          "/no/such/test/3.jpg,a")),
              ElementsAre("/no/such/test/3.jpg: rejected missing", "x/cat/1.jpg: a",
                          "x/dog/1.jpg: b", "y/2.jpg: b"));
  EXPECT_THAT(Listing(Csv("/no/such/1.jpg,a")), Fails(ErrorKind::kData, "could be"));
  EXPECT_THAT(Listing(Csv("/no/a/2.jpg,a\n/no/b/2.jpg,b")), Fails(ErrorKind::kData, "fits either"));
}

TEST_P(LabelFiles, APathOfOnlyASlashIsMissing) {
  Touch({"photos/a.jpg"});
  EXPECT_THAT(Entries(Csv("path,label\n/a.jpg,x\n/,y\n")),
              ElementsAre("/: rejected missing", "a.jpg: x"));
}

TEST_P(LabelFiles, APatternNamesSeveral) {
  Touch({"photos/a.jpg", "photos/b.jpg"});
  Write("photos/0.jsonl", R"({"path": "a.jpg", "label": 1.0})");
  Write("photos/1.jsonl", R"({"path": "b.jpg", "label": 1})");
  EXPECT_THAT(Entries({At("photos/*.jsonl")}), ElementsAre("a.jpg: 1", "b.jpg: 1"));
}

}  // namespace
}  // namespace shardline::source
