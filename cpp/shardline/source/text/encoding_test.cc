#include "shardline/source/selection/exclusions.h"
#include "shardline/source/test_source.h"

namespace shardline::source {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Encodings : public testing::Test {
 protected:
  Encodings() { Put("photos/кот/1.jpg", ""); }

  std::string Put(const std::string& name, const std::string& bytes) {
    bucket.Delete("gs://b/" + name);
    return storage::WriteObject(bucket, "gs://b/" + name, bytes).path;
  }

  CountingBucket bucket;
  const std::string cat = "\xea\xee\xf2";  // In Windows-1251.
};

TEST_F(Encodings, AGuessShowsWhatItMadeOfANameInEachKindOfFile) {
  const Options options{.source = Put("photos/l.csv", "path,label\nкот/1.jpg,x\n2.jpg," + cat),
                        .exclude = Put("drop.txt", "a.jpg\n" + cat + "/1.jpg")};
  const auto warns = [](const char* file, const char* name) {
    return AllOf(HasSubstr(file), HasSubstr("Windows-1252"), HasSubstr(name),
                 HasSubstr("--encoding"));
  };
  EXPECT_THAT(Divide(bucket, options, {.classes = Put("classes.txt", "\xbf\xf3\xb3w")}).notes,
              ElementsAre(warns("drop.txt", "'êîò/1.jpg'"), warns("classes.txt", "'¿ó³w'"),
                          warns("l.csv", "'êîò'")));
}

TEST_F(Encodings, Utf16IsAGuessOnlyWithoutItsMark) {
  const std::string text("x\0y\0\n\0\xe9\0", 8);
  const auto notes = [&](const std::string& bytes) {
    return Divide(bucket, {"gs://b/photos"}, {.classes = Put("classes.txt", bytes)}).notes;
  };
  EXPECT_THAT(notes(text), ElementsAre(HasSubstr("read as UTF-16LE, which gives 'é'")));
  EXPECT_THAT(notes("\xff\xfe" + text), ElementsAre());
}

TEST_F(Encodings, TheFlagReachesClassAndExclusionFiles) {
  Options options{.source = "gs://b/photos", .encoding = "cp1251"};
  EXPECT_THAT([&] { Divide(bucket, options, {}); }, Fails(ErrorKind::kUsage, "--encoding is for"));
  const Job job{.classes = Put("classes.txt", cat)};
  EXPECT_THAT(Divide(bucket, options, job).notes, ElementsAre());
  EXPECT_THAT(ReadClassList(bucket, job.classes, "cp1251"), ElementsAre("кот"));

  options.exclude = Put("drop.txt", cat + "/1.jpg");
  EXPECT_THAT(ListAll(bucket, Divide(bucket, options, {}).parts),
              ElementsAre("кот/1.jpg: ignored excluded"));

  Put("drop.txt", "кот/1.jpg");
  EXPECT_THAT(Divide(bucket, options, {}).notes,
              ElementsAre(HasSubstr("looks like UTF-8, but was read as --encoding cp1251, which "
                                    "gives 'РєРѕС‚/1.jpg'")));
}

TEST_F(Encodings, ExclusionsAreWrittenAsTheyWillBeRead) {
  const Lines names = {"a.jpg", "кот/1.jpg", "猫/1.jpg", "#猫.jpg", "caf\xe9.jpg"};
  std::string text = "# 猫\n";
  for (const std::string& name : names) text += ExclusionLine(name);
  for (const char* encoding : {"", "utf-8", "cp1251", "utf-16"}) {
    const Exclusions read(
        bucket, {.encoding = encoding, .exclude = Put("drop", EncodeExclusions(text, encoding))});
    EXPECT_EQ(read.size(), names.size());
    for (const std::string& name : names) EXPECT_TRUE(read.Holds({.name = name})) << encoding;
  }
}

}  // namespace
}  // namespace shardline::source
