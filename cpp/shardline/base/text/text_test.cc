#include "shardline/base/text/text.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>

#include "shardline/base/json/json.h"
#include "shardline/testing/helpers.h"

namespace shardline {
namespace {

TEST(Text, AnyBytesSurviveJson) {
  EXPECT_TRUE(rc::check([] {
    const auto bytes = *rc::gen::container<std::string>(
        rc::gen::elementOf(std::string("\\\\xx5cC8f\xc3\xa9\xff\x80\"\n ")));
    const std::string json = CompactJson(NamesToJson({bytes}));
    RC_ASSERT(NamesFromJson(ParseJson(json, "names")).front() == bytes);
  }));
}

TEST(Text, OrdinaryNamesAreNotEscaped) {
  EXPECT_EQ(EscapeBytes("caf\xc3\xa9\\x41\\a.jpg"), "caf\xc3\xa9\\x41\\a.jpg");
  EXPECT_EQ(EscapeBytes("caf\xe9"), "caf\\xe9");
}

TEST(Text, NamesCannotDriveATerminal) { EXPECT_EQ(Printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a"); }

TEST(Text, AccentsCompose) { EXPECT_EQ(ComposeAccents("e\xcc\x81"), "\xc3\xa9"); }

TEST(Text, NumbersReadWell) {
  EXPECT_EQ(Counted(1'281'067, "image"), "1,281,067 images");
  EXPECT_EQ(FormatBytes(999'999), "1.0 MB");
  EXPECT_EQ(FormatDuration(3900), "1h 05m");
}

TEST(Json, DeepNestingIsRefused) {
  EXPECT_THAT([] { ParseJson(std::string(100'000, '['), "x"); }, Fails(ErrorKind::kData, "nested"));
}

TEST(Base64, MatchesTheVectorsOfRfc4648) {
  const std::map<std::string, std::string> vectors = {
      {"", ""},        {"f", "Zg=="},          {"fo", "Zm8="},
      {"foo", "Zm9v"}, {"foobar", "Zm9vYmFy"}, {"\x14\xfb\x9c\x03\xd9\x7e", "FPucA9l+"}};
  for (const auto& [bytes, text] : vectors) {
    EXPECT_EQ(EncodeBase64(bytes), text);
    EXPECT_EQ(DecodeBase64(text), bytes);
  }
}

TEST(Base64, RefusesOtherText) {
  for (const char* text : {"Zg", "Zg=", "Z===", "Zm9*", "Zg==Zg=="}) {
    EXPECT_EQ(DecodeBase64(text), std::nullopt) << text;
  }
}

}  // namespace

}  // namespace shardline
