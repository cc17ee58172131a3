#include "shardline/image/codecs/orientation.h"

#include <gmock/gmock.h>

#include <string>

namespace shardline::image {
namespace {

using namespace std::string_literals;

TEST(Exif, ReadsBothByteOrdersWithOrWithoutThePrefix) {
  const std::string little = "II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0"s;
  const std::string big_long = "MM\0*\0\0\0\x08\0\1\1\x12\0\4\0\0\0\1\0\0\0\x08"s;
  EXPECT_EQ(ExifOrientation(little), 6);
  EXPECT_EQ(ExifOrientation("Exif\0\0"s + little), 6);
  EXPECT_EQ(ExifOrientation(big_long), 8);
  for (std::size_t length = 0; length < little.size(); ++length) {
    EXPECT_EQ(ExifOrientation(little.substr(0, length)), kUpright);
  }
}

TEST(Exif, NonsenseLeavesThePictureUpright) {
  EXPECT_EQ(ExifOrientation("II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\x09\0\0\0"s), kUpright);
  EXPECT_EQ(ExifOrientation("II*\0\xff\xff\xff\xff\1\0\x12\1\3\0\1\0\0\0\6\0\0\0"s), kUpright);
}

TEST(TurnUpright, FollowsExifsNumbering) {
  const Pixels stored{{3, 2}, 1, {1, 2, 3, 4, 5, 6}};
  const std::vector<std::vector<std::uint8_t>> expected = {
      {1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1}, {4, 5, 6, 1, 2, 3},
      {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3}, {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const Pixels upright = TurnUpright(stored, orientation);
    EXPECT_EQ(upright.data, expected[orientation - 1]) << orientation;
    EXPECT_EQ(upright.size, (orientation < 5 ? Size{3, 2} : Size{2, 3}));
  }
}

}  // namespace
}  // namespace shardline::image
