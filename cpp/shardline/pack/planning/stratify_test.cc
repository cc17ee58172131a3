#include "shardline/pack/planning/stratify.h"

#include <cmath>
#include <set>

#include "shardline/base/random.h"
#include "shardline/pack/committing/claim.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/planning/planner.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::pack {
namespace {

class StratifyTest : public testing::Test {
 protected:
  // One to `most` tags an image. A `skew` above 1 makes the first tags the commonest.
  void Tag(int images, int tags, int most, double skew = 1) {
    Random random{1};
    for (int i = 0; i < images; ++i) {
      std::set<std::string> labels;
      for (auto n = 1 + random.Below(most); n > 0; --n) {
        labels.insert(
            std::to_string(static_cast<int>(tags * std::pow(random.Uniform(0, 1), skew))));
      }
      entries.push_back({.name = std::to_string(i), .labels = {labels.begin(), labels.end()}});
    }
  }

  Plan Planned() {
    Summary summary;
    for (const source::Entry& entry : entries) summary.Add(entry, options);
    return MakePlan(*store, options, {}, std::move(summary));
  }

  static std::array<std::uint64_t, 3> Sizes(const Plan& plan) {
    const auto& [train, validation, test] = plan.volumes.values;
    return {train.images, validation.images, test.images};
  }

  // How far any label's count in any split is from its share, in images.
  double WorstError(const Plan& plan) {
    std::map<std::string, dataset::PerSplit<double>> excess;
    std::map<std::string, int> in_train;
    for (const source::Entry& entry : entries) {
      const dataset::Split assigned = Assign(entry, plan).split;
      for (const std::string& label : entry.labels) {
        in_train[label] += assigned == dataset::Split::kTrain ? 1 : 0;
        ++excess[label][assigned];
        for (const auto split : dataset::kSplits) {
          excess[label][split] -= options.split.value_or(kDefaultShares)[split];
        }
      }
    }
    double worst = 0;
    for (const auto& [label, splits] : excess) {
      EXPECT_GT(in_train[label], 0) << label;
      for (const double each : splits.values) worst = std::max(worst, std::abs(each));
    }
    return worst;
  }

  const std::unique_ptr<storage::Storage> store = storage::OpenMemory();
  Options options{.source = {.source = "/in"}, .dataset = "/ds", .stratify = true};
  std::vector<source::Entry> entries;
};

TEST_F(StratifyTest, ManyRareTagsKeepTheSharesAndAreBalanced) {
  Tag(20'000, 5'000, 5);
  const Plan plan = Planned();
  EXPECT_THAT(Sizes(plan), testing::ElementsAre(16'000, 2'000, 2'000));
  EXPECT_LT(WorstError(plan), 2.5);
}

TEST_F(StratifyTest, SoAreCommonTagsAmongRareOnes) {
  Tag(5'000, 300, 8, 3);
  options.split = Shares{{0.75, 0.25, 0}};
  const Plan plan = Planned();
  EXPECT_THAT(Sizes(plan), testing::ElementsAre(3'750, 1'250, 0));
  EXPECT_LT(WorstError(plan), 2.5);
}

TEST_F(StratifyTest, TagsThatNeverRecurAllGoToTrain) {
  for (int i = 0; i < 100; ++i) {
    entries.push_back({.name = std::to_string(i), .labels = {std::to_string(i), "all"}});
  }
  EXPECT_THAT(Sizes(Planned()), testing::ElementsAre(100, 0, 0));
}

TEST_F(StratifyTest, NeitherOrderNorExclusionsMoveAnImage) {
  Tag(1'000, 200, 4);
  const Plan whole = Planned();
  Random{2}.Shuffle(entries);
  EXPECT_EQ(FormatPlan(Planned()), FormatPlan(whole));
  for (int i = 0; i < 300; ++i) {
    entries[i].kind = source::EntryKind::kIgnored;
    entries[i].reason = source::kExcludedReason;
  }
  const Plan part = Planned();
  for (int i = 300; i < 1'000; ++i) {
    if (part.promoted.contains(SplitHash(entries[i], options))) continue;  // A tag needs it.
    EXPECT_EQ(Assign(entries[i], part).split, Assign(entries[i], whole).split);
  }
}

TEST_F(StratifyTest, AResumedPackKeepsItsCutsThoughExcludedImagesAreGone) {
  Tag(200, 2, 1);
  for (int i = 150; i < 200; ++i) {
    entries[i].kind = source::EntryKind::kIgnored;
    entries[i].reason = source::kExcludedReason;
  }
  const Plan first = Planned();
  entries.resize(150);
  EXPECT_NE(Planned().cuts, first.cuts);
  Begin(*store, first);
  EXPECT_EQ(Planned().cuts, first.cuts);
}

}  // namespace
}  // namespace shardline::pack
