// What a long label file costs, counted in bytes.

#include "shardline/base/hash.h"
#include "shardline/source/test_source.h"

namespace shardline::source {
namespace {

constexpr int kRows = 8'000;

std::string ScatteredName(int i) { return fmt::format("{:016x}.jpg", Hash({}, i)); }

std::string RowsLike(const char* form, int count = kRows) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(form), ScatteredName(i));
  return text;
}

std::string Widened(const std::string& ascii) {
  std::string wide = "\xff\xfe";
  for (const char c : ascii) wide.append({c, '\0'});
  return wide;
}

TEST(Growth, NoPartReadsALabelFileOrHoldsItAll) {
  for (const std::string& text : {
           RowsLike("{},cat\n"),
           RowsLike("{} cat\n"),
           "path\tnote\tlabel\n" + RowsLike("{}\t\"a\n\"\"b\"\"\"\tcat\n"),
           RowsLike("{{\"path\": \"{}\", \"label\": \"cat\"}}\n"),
           "[\n" + RowsLike("{{\"path\": \"{}\",\n \"label\": \"cat\"}},\n") + "]",
           Widened(RowsLike("{},cat\n")),
       }) {
    CountingBucket bucket;
    storage::WriteObject(bucket, "gs://b/" + ScatteredName(0), "");
    const Options options{storage::WriteObject(bucket, "gs://b/labels", text).path};
    const Divided one = Divide(bucket, options, {.ways = 1});
    const std::size_t read_for_one = bucket.bytes_read.exchange(0);
    const Divided four = Divide(bucket, options, {.ways = 4});
    ASSERT_EQ(four.parts.size(), 4);
    EXPECT_EQ(ListAll(bucket, four.parts).size(), kRows);
    EXPECT_EQ(bucket.bytes_read, read_for_one);
    for (const Part& part : four.parts) EXPECT_LT(part.size(), one.parts.at(0).size() / 3);
  }
}

TEST(Growth, RowsForOneImageMeetHoweverFarApart) {
  CountingBucket bucket;
  for (int i = 0; i < kRows; ++i) storage::WriteObject(bucket, "gs://b/" + ScatteredName(i), "");
  storage::WriteObject(bucket, "gs://b/both", RowsLike("{},cat\n") + RowsLike("./{},dog\n"));
  const Divided both = Divide(bucket, {.source = "gs://b/both", .multi_label = true}, {.ways = 7});
  EXPECT_EQ(both.parts.size(), 7);
  EXPECT_THAT(ListAll(bucket, both.parts),
              testing::AllOf(testing::SizeIs(kRows), testing::Each(testing::EndsWith("cat dog"))));

  storage::WriteObject(bucket, "gs://b/clash", RowsLike("{},cat\n") + RowsLike("{},dog\n", 1));
  EXPECT_THAT([&] { ListAll(bucket, Divide(bucket, {"gs://b/clash"}, {.ways = 4}).parts); },
              Fails(ErrorKind::kData, "has two labels: 'dog' here and 'cat' on line 1;"));
}

TEST(Growth, APartStaysSmallWhenRowsAreLongOrRepeated) {
  CountingBucket bucket;
  storage::WriteObject(bucket, "gs://b/a.jpg", "");
  storage::WriteObject(bucket, "gs://b/" + ScatteredName(0), "");
  storage::WriteObject(bucket, "gs://b/same", RowsLike("a.jpg,cat\n"));
  EXPECT_THAT(Divide(bucket, {"gs://b/same"}, {}).parts,
              testing::ElementsAre(testing::SizeIs(testing::Lt(1000))));

  const std::string form = "{}," + std::string(10'000, 'x') + "\n";
  storage::WriteObject(bucket, "gs://b/long", RowsLike(form.c_str(), 500));
  EXPECT_EQ(Divide(bucket, {"gs://b/long"}, {}).parts.size(), 2);
}

TEST(Growth, AProcessReadsTheExclusionsOnceForAJob) {
  CountingBucket bucket;
  storage::WriteObject(bucket, "gs://b/" + ScatteredName(0), "");
  storage::WriteObject(bucket, "gs://b/labels", RowsLike("{},cat\n"));
  Divide(bucket, {"gs://b/labels"}, {.ways = 4});
  const std::size_t read_without = bucket.bytes_read.exchange(0);
  // The second job must not be given the first one's list.
  for (const int count : {100, 200}) {
    bucket.Delete("gs://b/drop");
    const auto drop = storage::WriteObject(bucket, "gs://b/drop", RowsLike("{}\n", count));
    const Divided divided =
        Divide(bucket, {.source = "gs://b/labels", .exclude = drop.path}, {.ways = 4});
    EXPECT_THAT(ListAll(bucket, divided.parts),
                testing::Contains(testing::EndsWith("excluded")).Times(count));
    EXPECT_EQ(bucket.bytes_read.exchange(0), read_without + drop.size);
  }
}

}  // namespace
}  // namespace shardline::source
