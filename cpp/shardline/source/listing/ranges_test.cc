#include "shardline/source/listing/ranges.h"

#include <rapidcheck/gtest.h>

#include "shardline/base/hash.h"
#include "shardline/base/text/text.h"
#include "shardline/source/test_source.h"

namespace shardline::source {
namespace {

// Fills `bucket` with one flat folder of images, and returns a label file's row for each.
Lines FillFlat(storage::Storage& bucket, int count, std::string (*name)(int)) {
  Lines rows;
  for (int i = 0; i < count; ++i) {
    storage::WriteObject(bucket, "gs://b/photos/cat/" + name(i) + ".jpg", "");
    rows.push_back("photos/cat/" + name(i) + ",cat\n");
  }
  return rows;
}

std::string Counting(int i) { return fmt::format("IMG_2024_{:08}", i); }
std::string Hashed(int i) { return fmt::format("{:016x}", Hash({}, i)); }
std::string Japanese(int i) { return fmt::format("写真{}{}", i % 2 == 0 ? "猫" : "犬", i); }

std::size_t LargestPart(storage::Storage& storage, const Divided& layout) {
  std::size_t largest = 0;
  for (const Part& part : layout.parts) {
    largest = std::max(largest, ListAll(storage, {part}).size());
  }
  return largest;
}

TEST(Dividing, AFlatPrefixIsDividedWithoutListingIt) {
  for (const auto name : {Counting, Hashed, Japanese}) {
    CountingBucket bucket;
    FillFlat(bucket, 12'000, name);
    const Divided whole = Divide(bucket, {"gs://b/photos"}, {.ways = 1});
    EXPECT_EQ(whole.parts.size(), 1);
    EXPECT_LT(bucket.requests.exchange(0), 12);

    const Divided divided = Divide(bucket, {"gs://b/photos"}, {.ways = 6});
    EXPECT_LT(bucket.requests, 100);
    EXPECT_GE(divided.parts.size(), 6);
    EXPECT_LE(LargestPart(bucket, divided), 4'000);
    EXPECT_EQ(ListAll(bucket, divided.parts), ListAll(bucket, whole.parts));
  }
}

TEST(Dividing, ASmallSourceIsNotProbed) {
  CountingBucket bucket;
  FillFlat(bucket, 50, Counting);
  EXPECT_EQ(DivideFolder(bucket, "gs://b/photos/", 64).size(), 1);
  EXPECT_LE(bucket.requests, 2);
}

TEST(Dividing, ADiskIsDividedByFolder) {
  const TempFolder top;
  for (int i = 0; i < 1'200; ++i) top.Write(fmt::format("train/c{}/{}.jpg", i % 12, i), "");
  const auto disk = storage::Open();
  const Divided divided = Divide(*disk, {top.path()}, {.ways = 4});
  EXPECT_LE(LargestPart(*disk, divided), 300);
  EXPECT_EQ(ListAll(*disk, divided.parts),
            ListAll(*disk, Divide(*disk, {top.path()}, {.ways = 1}).parts));
}

TEST(Dividing, RowsAreMatchedByThePageAndRepeatsMeet) {
  CountingBucket bucket;
  const Lines rows = FillFlat(bucket, 12'000, Hashed);
  storage::WriteObject(bucket, "gs://b/all.csv", fmt::format("{0}{0}", fmt::join(rows, "")));
  const Divided divided = Divide(bucket, {"gs://b/all.csv"}, {.ways = 3});
  bucket.requests = 0;
  const Lines entries = ListAll(bucket, divided.parts);
  EXPECT_LT(bucket.requests, 150);
  EXPECT_EQ(divided.parts.size(), 3);
  EXPECT_EQ(entries.size(), rows.size());
  EXPECT_EQ(entries, ListAll(bucket, Divide(bucket, {"gs://b/all.csv"}, {.ways = 1}).parts));

  std::vector<std::string> sorted = rows;
  std::ranges::sort(sorted);
  storage::WriteObject(bucket, "gs://b/few.csv", sorted.front() + sorted.back());
  const Divided few = Divide(bucket, {"gs://b/few.csv"}, {.ways = 3});
  bucket.requests = 0;
  EXPECT_THAT(ListAll(bucket, few.parts), testing::ElementsAre(entries.front(), entries.back()));
  EXPECT_LE(bucket.requests, 3);
}

RC_GTEST_PROP(Dividing, EveryNameIsInOneRange, (const Lines& samples, const std::string& name)) {
  const std::vector<NameRange> ranges = RangesBetween(samples, *rc::gen::inRange(0, 20));
  for (const std::string& tried : {name, samples.empty() ? "" : *rc::gen::elementOf(samples)}) {
    RC_ASSERT(std::ranges::count_if(ranges, [&](const auto& r) { return r.Holds(tried); }) == 1);
  }
}

// The pieces sort on either side of / and of the dot before an extension.
RC_GTEST_PROP(Dividing, ADiskAndABucketGiveTheSameEntries, ()) {
  const auto piece = rc::gen::element<std::string>("a", "a-", "a.b", "a0", "\u00e9", "o\u0308 x");
  const auto ending = rc::gen::element<std::string>(".jpg", ".JPG", ".txt", "_");
  const TempFolder top;
  const auto bucket = storage::OpenMemory();
  const auto write = [&](const std::string& name, const std::string& bytes) {
    top.Write(name, bytes);
    storage::WriteObject(*bucket, "gs://b/" + name, bytes);
  };
  write("photos/z/z.jpg", "");
  std::string rows = "path,label\nz/z,x\n";
  for (int i = *rc::gen::inRange(0, 8); i > 0; --i) {
    const std::string name = fmt::format("{}/{}{}", *piece, *piece, *ending);
    if (*rc::gen::inRange(0, 4) > 0) write("photos/" + name, "");
    rows += ComposeAccents(name) + ",x\n";
  }
  write("photos/rows.csv", rows);
  const auto disk = storage::Open();
  for (const std::string source : {"photos", "photos/rows.csv"}) {
    RC_ASSERT(ListAll(*disk, Divide(*disk, {top / source}, {.ways = 3}).parts) ==
              ListAll(*bucket, Divide(*bucket, {"gs://b/" + source}, {.ways = 1}).parts));
  }
}

}  // namespace
}  // namespace shardline::source
