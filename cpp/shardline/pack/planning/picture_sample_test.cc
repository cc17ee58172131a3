#include "shardline/pack/planning/picture_sample.h"

#include <gtest/gtest.h>

#include <array>
#include <string>

#include "shardline/source/listing/wire.h"

namespace shardline::pack {
namespace {

TEST(PictureSample, PartsMergeInAnyOrderToTheSampleOfTheWhole) {
  PictureSample whole;
  std::array<PictureSample, 3> parts;
  for (std::uint64_t i = 0; i < 3000; ++i) {
    const std::uint64_t size = i % 50 == 0 ? 90 << 20 : i;
    const source::Entry entry{.name = std::to_string(i) + ".png", .size = size, .labels = {"a"}};
    whole.Add(entry);
    parts[i % 7 % 3].Add(entry);
  }
  for (const auto& order : {std::array{0, 1, 2}, std::array{2, 0, 1}}) {
    PictureSample merged;
    for (const int part : order)
      merged.Merge(source::FromWire<PictureSample>(source::ToWire(parts[part])));
    EXPECT_EQ(merged, whole);
  }
  EXPECT_GT(std::get<0>(whole.Fields()).size(), 100);
  EXPECT_LT(std::get<0>(whole.Fields()).size(), 1024);
}

}  // namespace
}  // namespace shardline::pack
