#include <gmock/gmock.h>

#include "shardline/source/labels/matching/row_codec.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/testing/helpers.h"

namespace shardline::source {
namespace {

TEST(Fields, AnEntryKeepsAllThatTravels) {
  const Entry full{.kind = EntryKind::kIgnored,
                   .name = "a.jpg",
                   .path = "/in/0.tar",
                   .version = "v",
                   .size = UINT64_MAX,
                   .offset = 0,
                   .content = "bytes",
                   .crc32c = 0,
                   .labels = {"", "cat"},
                   .split = dataset::Split::kTrain,
                   .group = "g",
                   .reason = "r",
                   .detail = "d",
                   .columns = "{}",
                   .lost_labels = {"dog"},
                   .from_later_source = true,
                   .prefix_size = 2,
                   .outlasts_ignore = true,
                   .fault = "f"};
  for (const Entry& entry : {full, Entry(), Entry{.name = "a", .path = "a"}, Entry{.name = "a"}}) {
    EXPECT_EQ(DecodeEntry(EncodeEntry(entry)), entry);
  }
  EXPECT_THAT([] { DecodeEntry("\xf8\x01\x01"); }, Fails(ErrorKind::kData, "another build"));
}

TEST(Fields, ARowKeepsAllThatIsListed) {
  const Row full{.line = 7,
                 .path = "a.jpg",
                 .labels = {"cat", "dog"},
                 .split = dataset::Split::kTrain,
                 .group = "g",
                 .negative = true,
                 .uncertain = true,
                 .columns = "{}",
                 .stored = StoredImage{1, 2, "v"},
                 .set_aside = true};
  std::string bytes;
  std::size_t file = 9;
  for (const Row& row : {full, Row{.path = "a"}, Row{.path = "a", .stored = StoredImage()}}) {
    EncodeRow(row.line, row, bytes);
    EXPECT_EQ(DecodeRow(bytes, file), row);
    EXPECT_EQ(file, row.line);
  }
}

}  // namespace
}  // namespace shardline::source
