#include "shardline/loader/order/lanes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "shardline/testing/memory_storage.h"

namespace shardline::loader {
namespace {

// An epoch as planned, for a split that exists only as numbers.
struct Rehearsal {
  std::vector<std::int64_t> ids;  // The global batches, end to end.
  std::uint64_t records_read = 0;
  std::uint64_t blocks = 0;
  std::uint64_t largest_window = 0;  // In records.
};

Rehearsal Rehearse(std::uint64_t records, std::uint64_t record_bytes, Options options, int hosts) {
  dataset::SplitInfo split;
  split.shards.assign(4, {.records = records / 4, .size = records / 4 * record_bytes});
  const Selection selection(*storage::OpenMemory(), {}, split, options, {});
  const std::size_t global = options.batch_size;
  const std::size_t each = global / hosts;
  options.batch_size = static_cast<int>(each);
  options.hosts = hosts;
  Rehearsal result{std::vector<std::int64_t>(DivideUp(selection.size(), global) * global, -1)};
  for (std::uint64_t host = 0; std::cmp_less(host, hosts); ++host) {
    const OrderKey key{true, 5, 2, host, static_cast<std::uint64_t>(hosts)};
    const auto order =
        OrderByLanes(split, selection.ForEpoch(key), LanesOf(options, selection.size()), key);
    std::vector<Draw> draws;
    std::set<std::int64_t> kept;
    for (std::size_t number = 0; number < order->windows().size(); ++number) {
      const Window& window = order->windows()[number];
      std::vector<bool> held(records);
      std::uint64_t read = 0;
      for (const Block& block : window.blocks) {
        std::fill_n(held.begin() + order->FirstId(block), block.count, true);
        read += block.count;
      }
      for (const auto& [id, stays] : window.residents) {
        held[id] = true;
        read += kept.insert(id).second ? 1 : 0;
        if (!stays) kept.erase(id);
      }
      result.records_read += read;
      result.blocks += window.blocks.size();
      result.largest_window = std::max(result.largest_window, read + kept.size());
      const std::vector<Draw> own = order->Draws(number);
      EXPECT_EQ(own.size(), window.draws);
      EXPECT_TRUE(
          std::ranges::all_of(own, [&](const Draw& draw) -> bool { return held[draw.id]; }));
      draws.insert(draws.end(), own.begin(), own.end());
    }
    for (std::size_t step = 0, taken = 0; taken < draws.size(); ++step) {
      for (const auto slot : SlotsInReadingOrder(options, std::min(each, draws.size() - taken))) {
        result.ids.at((step * global) + (host * each) + slot) = draws[taken++].id;
      }
    }
  }
  return result;
}

TEST(Lanes, ElasticBatchesAreTheSameOnAnyHostsAndMemoryIsBounded) {
  for (const std::uint64_t record_bytes : {900, 110'000, 20'000'000}) {
    for (const int batch_size : {8, 24, 256}) {
      const Options options{.batch_size = batch_size, .order = Order::kElastic};
      std::vector<std::int64_t> ids = Rehearse(3004, record_bytes, options, 1).ids;
      for (const int hosts : {1, 2, 4, 8}) {
        const Rehearsal shared = Rehearse(3004, record_bytes, options, hosts);
        EXPECT_EQ(shared.ids, ids);
        EXPECT_EQ(shared.records_read, 3004);
        EXPECT_LT(shared.largest_window * record_bytes, 140 << 20);
        EXPECT_GT(3004 * record_bytes / shared.blocks, std::min(record_bytes * 100, 1UL << 20));
      }
      ids.resize(3004);
      std::ranges::sort(ids);
      std::vector<std::int64_t> all(3004);
      std::iota(all.begin(), all.end(), 0);
      EXPECT_EQ(ids, all);
    }
  }
}

TEST(Lanes, RareRecordsRepeatFarApartAndAreReadOnce) {
  constexpr int kRecords = 10'100;  // Nine windows.
  Options options{.batch_size = 64, .weights = std::vector<double>(kRecords, 1)};
  for (int id = 0; id < kRecords; id += 101) options.weights[id] = 100;
  for (const Order order : {Order::kStatic, Order::kElastic}) {
    for (const int hosts : {1, 4}) {
      options.order = order;
      const Rehearsal epoch = Rehearse(kRecords, 110'000, options, hosts);
      EXPECT_LT(epoch.records_read, 1.1 * kRecords);
      EXPECT_LT(epoch.largest_window * 110'000, 2 * kWindowBytes);
      EXPECT_GT(epoch.records_read * 110'000 / epoch.blocks, 1 << 20);
      std::map<std::int64_t, std::vector<std::size_t>> places;
      for (std::size_t i = 0; i < epoch.ids.size(); ++i) {
        if (epoch.ids[i] % 101 == 0) places[epoch.ids[i]].push_back(i);
      }
      EXPECT_EQ(places.size(), 100);
      for (const auto& [id, own] : places) {
        EXPECT_NEAR(own.size(), 50.5, 0.5);
        EXPECT_GT(own.back() - own.front(), 0.75 * kRecords);
      }
    }
  }
}

TEST(Lanes, SamplingKeepsEveryDrawWhereverTheTapeIsTurned) {
  dataset::SplitInfo split;
  split.shards.push_back({.records = 100, .size = 100 << 23});
  Options options{.batch_size = 2, .weights = std::vector<double>(100, 1)};
  for (int id = 0; id < 100; id += 10) options.weights[id] = 12;
  const Selection selection(*storage::OpenMemory(), {}, split, options, {});
  for (std::uint64_t epoch = 0; epoch < 200; ++epoch) {
    const OrderKey key{.shuffle = true, .epoch = epoch};
    const Tape tape = selection.ForEpoch(key);
    const auto order = OrderByLanes(split, tape, LanesOf(options, 100), key);
    std::vector<std::int64_t> ids;
    for (std::size_t window = 0; window < order->windows().size(); ++window) {
      for (const Draw& draw : order->Draws(window)) ids.push_back(draw.id);
    }
    std::ranges::sort(ids);
    ASSERT_EQ(ids, tape.ids) << "epoch " << epoch;
  }
}

TEST(Lanes, AWindowIsBoundedWhateverTheWeights) {
  constexpr int kRecords = 12'000;
  // Many records that repeat a little, a few that repeat a lot, and most passed over.
  for (const auto& [every, weight] : {std::pair(5, 4.0), {40, 39.0}, {3, 1e9}, {2000, 1e9}}) {
    for (const Order order : {Order::kStatic, Order::kElastic}) {
      Options options{.batch_size = 64, .order = order};
      for (int id = 0; id < kRecords; ++id) options.weights.push_back(id % every == 0 ? weight : 1);
      const Rehearsal epoch = Rehearse(kRecords, 400'000, options, 1);
      // Its draws, the gaps between them, and the records that stay.
      EXPECT_LE(epoch.largest_window * 400'000, 3 * kWindowBytes) << every;
      EXPECT_LT(epoch.records_read, 1.1 * kRecords) << every;
    }
  }
}

TEST(Lanes, ASubsetReadsAboutItsOwnRecords) {
  for (const Order order : {Order::kStatic, Order::kElastic}) {
    Options options{.batch_size = 64, .order = order, .share = 0.01};
    EXPECT_EQ(Rehearse(40'000, 110'000, options, 2).records_read, 400);
    options.share = 1;
    for (int id = 0; id < 40'000; id += 100) options.ids.push_back(id);
    EXPECT_EQ(Rehearse(40'000, 110'000, options, 2).records_read, 400);
  }
}

}  // namespace
}  // namespace shardline::loader
