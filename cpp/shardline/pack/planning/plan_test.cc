#include <rapidcheck.h>

#include "shardline/base/random.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/planning/planner.h"
#include "shardline/source/listing/entry_codec.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::pack {
namespace {

using dataset::Split;

Options PlainOptions() { return {.source = {.source = "/in"}, .dataset = "/ds"}; }

Plan PlanOf(const Summary& summary, const Options& options) {
  return MakePlan(*storage::OpenMemory(), options, {}, summary);
}

Summary SummaryOfPhotos(std::uint64_t images, std::uint64_t each) {
  return {.splits = {{Volume{images, images * each}}},
          .classes = {{"a", images}},
          .candidates = {{"a", {.in_train = images}}}};
}

TEST(Plan, AnyDivisionOfTheListingGivesTheSamePlan) {
  EXPECT_TRUE(rc::check([](std::uint64_t seed, bool stratify) {
    Options options = PlainOptions();
    options.stratify = stratify;
    Random random{seed};
    Summary whole;
    std::vector<Summary> parts(1 + random.Below(5));
    for (int i = 0; i < 40; ++i) {
      source::Entry entry{.name = fmt::format("{}\xff", i),
                          .size = random.Below(1 << 26),
                          .labels = {fmt::format("\xe9{}", random.Below(3))}};
      if (i % 8 == 0) entry.split = Split::kValidation;
      if (i % 9 == 0)
        entry = {.kind = source::EntryKind::kIgnored, .name = entry.name, .reason = "x"};
      whole.Add(entry, options);
      parts[random.Below(parts.size())].Add(entry, options);
    }
    Summary merged;
    for (const Summary& part : parts) merged.Merge(DecodeSummary(EncodeSummary(part)));
    const std::string text = FormatPlan(PlanOf(whole, options));
    RC_ASSERT(FormatPlan(PlanOf(merged, options)) == text);
    RC_ASSERT(FormatPlan(ParsePlan(text, "plan")) == text);
  }));
}

TEST(Plan, AnyEntrySurvivesItsEncoding) {
  EXPECT_TRUE(rc::check([](const std::string& name, const std::string& root, bool rooted,
                           std::uint64_t size, const std::vector<std::string>& labels) {
    source::Entry entry{source::EntryKind::kRejected, name, rooted ? root + name : root, "v", size};
    entry.labels = labels;
    if (rooted) entry.split = Split::kTrain, entry.offset = 0;
    RC_ASSERT(source::DecodeEntry(EncodeEntry(entry)) == entry);
  }));
}

TEST(Plan, ShardsAimAt128MegabytesOfWhatIsStored) {
  Options options = PlainOptions();
  EXPECT_EQ(PlanOf(SummaryOfPhotos(10'000, 1 << 20), options).shards[Split::kTrain], 79);
  options.resize = 256;
  EXPECT_EQ(PlanOf(SummaryOfPhotos(10'000, 1 << 20), options).shards[Split::kTrain], 3);
  EXPECT_EQ(PlanOf(SummaryOfPhotos(10'000, 1000), options).shards[Split::kTrain], 1);
}

TEST(Plan, AHugeSourceOfLargePhotosNeedsAChoiceOfSize) {
  Options options = PlainOptions();
  const Summary huge = SummaryOfPhotos(60'000, 2'000'000);
  EXPECT_THAT([&] { PlanOf(huge, options); }, Fails(ErrorKind::kUsage, "--resize keep"));
  EXPECT_NO_THROW(PlanOf(SummaryOfPhotos(1'300'000, 110'000), options));
  options.resize = 0;
  EXPECT_NO_THROW(PlanOf(huge, options));
}

TEST(Plan, AGroupFollowsTheSplitItsSourceNames) {
  const Options options = PlainOptions();
  Summary summary = SummaryOfPhotos(10, 1);
  source::Entry entry{.name = "a", .labels = {"a"}, .split = Split::kTest, .group = "ann"};
  summary.Add(entry, options);
  entry.split.reset();
  summary.Add(entry, options);
  EXPECT_EQ(Assign(entry, PlanOf(summary, options)).split, Split::kTest);
  entry.split = Split::kTrain;
  EXPECT_THAT([&] { summary.Add(entry, options); }, Fails(ErrorKind::kData, "'ann' in both"));
}

}  // namespace
}  // namespace shardline::pack
