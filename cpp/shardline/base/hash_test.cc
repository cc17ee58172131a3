#include "shardline/base/hash.h"

#include <gtest/gtest.h>

#include "shardline/base/random.h"

namespace shardline {
namespace {

TEST(Hash, Crc32cMatchesRfc3720) {
  EXPECT_EQ(Crc32c(std::string(32, '\0')), 0x8a9136aa);
  EXPECT_EQ(Crc32c(std::string(32, '\xff')), 0x62a8ab43);
  EXPECT_EQ(Crc32c("56789", Crc32c("1234")), 0xe3069283);
}

TEST(Hash, IsXxh3) { EXPECT_EQ(Hash(""), 0x2d06800538d394c2); }

TEST(Random, IsSplitMix64) { EXPECT_EQ(Random({}).Next(), 0xe220a8397b1dcdaf); }

}  // namespace
}  // namespace shardline
