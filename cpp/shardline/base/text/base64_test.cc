#include "shardline/base/text/base64.h"

#include <gtest/gtest.h>

#include <map>

namespace shardline {
namespace {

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
  for (const char* text : {"Zg", "Zg=", "Z===", "Zm9*", "Zg==Zg==", "Zm9v\n"}) {
    EXPECT_EQ(DecodeBase64(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace shardline
