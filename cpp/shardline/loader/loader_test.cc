#include "shardline/loader/loader.h"

#include <set>

#include "shardline/loader/order/lanes.h"
#include "shardline/loader/render.h"
#include "shardline/testing/datasets.h"
#include "shardline/testing/helpers.h"
#include "shardline/testing/hooked_storage.h"
#include "shardline/testing/memory_storage.h"

namespace shardline::loader {
namespace {

// Record i is flat grey at level i, and its name has `padding` bytes.
dataset::Dataset GreyDataset(storage::Storage& storage, int count, std::size_t padding = 0) {
  const std::string name(padding, 'x');
  std::deque<std::string> images;
  std::vector<dataset::ImageRecord> records;
  records.reserve(count);
  for (int i = 0; i < count; ++i) {
    records.push_back({.encoded = images.emplace_back(GreyPng(i)),
                       .size = {8, 8},
                       .filename = name,
                       .labels = {i % 2}});
  }
  return HandMadeDataset(storage, "/ds", {"even", "odd"}, records);
}

std::vector<std::int64_t> LoadIds(storage::Storage& storage, const dataset::Dataset& dataset,
                                  const Options& options) {
  Loader loader(storage, dataset, options);
  std::vector<std::int64_t> ids;
  while (const std::optional<Batch> batch = loader.Next()) {
    for (std::size_t i = 0; i < batch->ids.size(); ++i) {
      const std::int64_t level = batch->mask[i] != 0 ? batch->ids[i] : 0;
      EXPECT_EQ(batch->images.get()[i * options.size * options.size * 3], level);
      EXPECT_EQ(batch->labels[i], level % 2);
      ids.push_back(batch->ids[i]);
    }
  }
  return ids;
}

TEST(Loader, StartingLaterRereadsAtMostOneWindow) {
  const auto memory = storage::OpenMemory();
  const dataset::Dataset dataset = GreyDataset(*memory, 50, 3 << 20);  // Two windows of 25 blocks.
  std::atomic<int> reads = 0;
  HookedStorage storage(*memory, [&](std::string_view, const std::string& path) {
    reads += path.ends_with(".tfrecord") ? 1 : 0;
  });
  const auto whole = LoadIds(storage, dataset, {.batch_size = 4, .size = 4, .threads = 3});
  EXPECT_EQ(reads.exchange(0), 50);
  EXPECT_THAT(LoadIds(storage, dataset, {.batch_size = 4, .size = 4, .start_step = 8}),
              testing::ElementsAreArray(whole.begin() + 32, whole.end()));
  EXPECT_EQ(reads, 25);
}

TEST(EpochReader, SamplingOverManyWindowsGivesEachDrawItsRecordAndLetsGoOfIt) {
  constexpr int kRecords = 250;
  const auto storage = storage::OpenMemory();
  const dataset::Dataset dataset = GreyDataset(*storage, kRecords);
  const dataset::SplitInfo& split = dataset.SplitNamed("train");
  Options options{.batch_size = 2, .weights = std::vector<double>(kRecords, 1)};
  for (int id = 0; id < kRecords; id += 25) options.weights[id] = 24;
  const Selection selection(*storage, dataset, split, options, {});

  // Planned as if the records were large, which makes windows of a few each.
  for (const std::uint64_t record_bytes : {1 << 20, 16 << 20}) {
    dataset::SplitInfo large = split;
    large.shards[0].size = kRecords * record_bytes;
    const OrderKey key{.shuffle = true, .seed = 1};
    const auto order =
        OrderByLanes(large, selection.ForEpoch(key), LanesOf(options, kRecords), key);
    ASSERT_GT(order->windows().size(), 1);
    ASSERT_FALSE(order->windows()[1].residents.empty());

    const auto read_from = [&](std::uint64_t skip) {
      BlockPool blocks;
      EpochReader reader(*storage, blocks, dataset, split, order, skip, {});
      std::vector<std::pair<std::int64_t, std::uint64_t>> draws;
      std::map<std::int64_t, std::weak_ptr<const std::string>> owners;
      const auto is_held = [](const auto& owner) { return !owner.second.expired(); };
      while (const std::optional<RawRecord> raw = reader.Next()) {
        EXPECT_EQ(ParseRecord(record::Payload(raw->frame), dataset.manifest).encoded,
                  GreyPng(raw->id));
        draws.emplace_back(raw->id, raw->repeat);
        owners[raw->id] = raw->block;
        EXPECT_LE(std::ranges::count_if(owners, is_held) * record_bytes, 2 * kWindowBytes);
      }
      EXPECT_TRUE(std::ranges::none_of(owners, is_held));
      return draws;
    };
    const auto whole = read_from(0);
    EXPECT_EQ(std::set(whole.begin(), whole.end()).size(), kRecords);
    const auto is_rare = [](const auto& draw) { return draw.first % 25 == 0; };
    EXPECT_NEAR(std::ranges::count_if(whole, is_rare), kRecords / 2.0, 1);
    EXPECT_THAT(read_from(170), testing::ElementsAreArray(whole.begin() + 170, whole.end()));
  }
}

TEST(Loader, ABatchOfSeveralSlicesKeepsItsOrder) {
  const auto storage = storage::OpenMemory();
  const dataset::Dataset dataset = GreyDataset(*storage, 14, 6 << 20);
  const std::vector<std::int64_t> singly = LoadIds(*storage, dataset, {.batch_size = 1, .size = 4});
  EXPECT_EQ(LoadIds(*storage, dataset, {.batch_size = 16, .size = 4, .threads = 3}), singly);
}

TEST(Loader, TheLastBatchIsShortAndNeverEmpty) {
  const auto storage = storage::OpenMemory();
  const dataset::Dataset dataset = GreyDataset(*storage, 9);
  const auto sizes = [&](const Options& options) {
    Loader loader(*storage, dataset, options);
    std::vector<std::size_t> found;
    while (const std::optional<Batch> batch = loader.Next()) found.push_back(batch->labels.size());
    return found;
  };
  using testing::ElementsAre;
  EXPECT_THAT(sizes({.batch_size = 4, .size = 4}), ElementsAre(4, 4, 1));
  EXPECT_THAT(sizes({.batch_size = 4, .size = 4, .pad = true}), ElementsAre(4, 4, 4));
  EXPECT_THAT(sizes({.batch_size = 4, .size = 4, .host = 0, .hosts = 2}), ElementsAre(4, 1));
  EXPECT_THAT(sizes({.batch_size = 4, .size = 4, .host = 1, .hosts = 2}), ElementsAre(2, 2));
  EXPECT_THAT([&] { sizes({.batch_size = 1, .size = 4, .hosts = 2}); },
              Fails(ErrorKind::kUsage, "Set pad"));
}

TEST(Loader, WhatWasReadWhileAnotherDatasetStoodInIsReadAgain) {
  const auto memory = storage::OpenMemory();
  const auto put = [&](std::int64_t label) {
    for (const auto& file : dataset::ShardId().Files()) memory->Delete("/ds/" + file);
    memory->Delete("/ds/manifest.json");
    const dataset::Dataset made =
        HandMadeDataset(*memory, "/ds", {"even", "odd"},
                        {{.encoded = GreyPng(0), .size = {8, 8}, .labels = {label}}});
    storage::WriteObject(*memory, "/ds/manifest.json", FormatManifest(made.manifest));
  };
  put(0);
  int swaps = 0;
  HookedStorage storage(*memory, [&](std::string_view, const std::string& path) {
    if (swaps < 2 && path.ends_with(swaps == 0 ? ".tfrecord" : "manifest.json")) {
      put(++swaps % 2);
    }
  });
  EXPECT_THAT(LoadIds(storage, dataset::Open(*memory, "/ds"), {.batch_size = 1, .size = 4}),
              testing::ElementsAre(0));
  EXPECT_EQ(swaps, 2);
}

TEST(Loader, AFailedReadIsFinal) {
  const auto memory = storage::OpenMemory();
  HookedStorage storage(*memory, [](std::string_view, const std::string& path) {
    if (path.ends_with(".tfrecord")) throw Error(ErrorKind::kIo, "unplugged");
  });
  Loader loader(storage, GreyDataset(*memory, 3), {.size = 4});
  for (int i = 0; i < 2; ++i)
    EXPECT_THAT([&] { loader.Next(); }, Fails(ErrorKind::kIo, "unplugged"));
}

TEST(Loader, AnEndlessOneCanBeDroppedAtAnyPoint) {
  const auto storage = storage::OpenMemory();
  const dataset::Dataset dataset = GreyDataset(*storage, 5);
  for (int taken = 0; taken < 20; ++taken) {
    Loader loader(*storage, dataset, {.batch_size = 2, .size = 4, .epochs = {}, .threads = 4});
    for (int i = 0; i < taken; ++i) ASSERT_TRUE(loader.Next());
  }
}

TEST(Augment, EveryCropLiesWithinItsImage) {
  Random random{1};
  for (int i = 0; i < 20'000; ++i) {
    const auto side = [&] { return 1 + static_cast<int>(random.Below(i % 2 == 0 ? 4 : 3000)); };
    const image::Size size{side(), side()};
    const image::Size target{side(), side()};
    for (const image::Rect crop : {RandomCrop({1, 1}, size, Augment::kLight, random),
                                   RandomCrop(target, size, Augment::kWhole, random),
                                   EvaluationCrop({1, 1}, size, EvalCrop::kCenter),
                                   RandomCrop(target, size, Augment::kImagenet, random),
                                   EvaluationCrop(target, size, EvalCrop::kCenter)}) {
      ASSERT_TRUE(crop.x >= 0 && crop.width > 0 && crop.x + crop.width <= size.width);
      ASSERT_TRUE(crop.y >= 0 && crop.height > 0 && crop.y + crop.height <= size.height);
    }
  }
}

}  // namespace
}  // namespace shardline::loader
