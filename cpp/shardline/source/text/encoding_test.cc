#include "shardline/source/text/encoding.h"

#include "shardline/source/selection/exclusions.h"
#include "shardline/source/test_source.h"

namespace shardline::source {
namespace {

std::optional<std::string> ToUtf8(std::string_view bytes, const std::string& encoding) {
  Transcoder decoder(encoding.empty() ? "UTF-8" : encoding, "UTF-8");
  std::string text;
  if (!decoder.Convert(bytes, text) || decoder.InMidCharacter()) return std::nullopt;
  decoder.Finish(text);
  return text;
}

using testing::ElementsAre;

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

TEST_F(Encodings, BytesConvertWhollyOrNotAtAll) {
  EXPECT_EQ(ToUtf8(cat, "cp1251"), "кот");
  EXPECT_EQ(ToUtf8("кот", ""), "кот");
  EXPECT_EQ(ToUtf8("\xe0\xe1", "cp1255"), "\u05d0\u05d1");
  EXPECT_EQ(ToUtf8(cat, ""), std::nullopt);
  EXPECT_EQ(ToUtf8("\x94", "shift_jis"), std::nullopt);
}

TEST_F(Encodings, EachKindOfFileStopsAtALineThatIsNotUtf8) {
  const std::string file = Put("photos/l.csv", "кот/1.jpg,x\n2.jpg,caf\xe9");
  const auto stops = Fails(ErrorKind::kData,
                           "l.csv, line 2: this is not UTF-8 text; save the file as UTF-8, or name "
                           "its encoding with --encoding");
  EXPECT_THAT([&] { Divide(bucket, {file}, {}); }, stops);
  EXPECT_THAT([&] { Divide(bucket, {"gs://b/photos"}, {.classes = file}); }, stops);
  EXPECT_THAT([&] { Divide(bucket, {.source = "gs://b/photos", .exclude = file}, {}); }, stops);
  EXPECT_THAT([&] { Divide(bucket, {.source = "gs://b/photos", .relabel = file}, {}); }, stops);
}

TEST_F(Encodings, Utf16NeedsItsMarkOrTheFlag) {
  const std::string text("x\0y\0\n\0\xe9\0", 8);
  const std::string file = Put("classes.txt", text);
  EXPECT_THAT([&] { ReadClassList(bucket, file); }, Fails(ErrorKind::kData, "line 1: this is not"));
  EXPECT_THAT(ReadClassList(bucket, file, "utf-16le"), ElementsAre("xy", "é"));
  EXPECT_THAT(ReadClassList(bucket, Put("classes.txt", "\xff\xfe" + text)), ElementsAre("xy", "é"));
}

TEST_F(Encodings, TheFlagReachesClassAndExclusionFiles) {
  Options options{.source = "gs://b/photos", .encoding = "cp1251"};
  EXPECT_THAT([&] { Divide(bucket, options, {}); }, Fails(ErrorKind::kUsage, "--encoding is for"));
  const Settings settings{.classes = Put("classes.txt", cat)};
  EXPECT_THAT(Divide(bucket, options, settings).notes, ElementsAre());
  EXPECT_THAT(ReadClassList(bucket, settings.classes, "cp1251"), ElementsAre("кот"));

  options.exclude = Put("drop.txt", cat + "/1.jpg");
  EXPECT_THAT(ListAll(bucket, Divide(bucket, options, {}).parts),
              ElementsAre("кот/1.jpg: ignored excluded"));
}

TEST_F(Encodings, ExclusionsAreWrittenAsTheyWillBeRead) {
  const Lines names = {"a.jpg", "кот/1.jpg", "猫/1.jpg", "#猫.jpg", "caf\xe9.jpg"};
  std::string text = "# 猫\n";
  for (const std::string& name : names) text += ExclusionLine(name);
  for (const char* encoding : {"", "utf-8", "cp1251", "utf-16"}) {
    const Exclusions read(
        bucket, {.encoding = encoding, .exclude = Put("drop", EncodeExclusions(text, encoding))});
    EXPECT_EQ(read.images().size(), names.size());
    for (const std::string& name : names) EXPECT_TRUE(read.Holds({.name = name})) << encoding;
  }
}

}  // namespace

}  // namespace shardline::source
