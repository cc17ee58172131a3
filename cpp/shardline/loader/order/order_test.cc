#include "shardline/loader/order/order.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace shardline::loader {
namespace {

dataset::SplitInfo SplitOf(const std::vector<std::uint64_t>& lengths, std::uint64_t record_bytes) {
  dataset::SplitInfo split;
  for (const std::uint64_t records : lengths) {
    split.shards.push_back({.records = records, .size = records * record_bytes});
  }
  return split;
}

std::vector<std::uint64_t> IdsInOrder(const dataset::SplitInfo& split, const OrderKey& key) {
  const auto order = OrderWholeSplit(split, key);
  std::vector<std::uint64_t> ids;
  for (std::size_t window = 0; window < order->windows().size(); ++window) {
    for (const Draw& draw : order->Draws(window)) ids.push_back(draw.id);
  }
  return ids;
}

TEST(Order, HostsShareEveryRecordOnceAndEqually) {
  EXPECT_TRUE(rc::check([](bool shuffle, std::uint64_t seed) {
    auto lengths = *rc::gen::container<std::vector<std::uint64_t>>(rc::gen::inRange(0U, 30U));
    lengths.push_back(1);
    const auto split = SplitOf(lengths, *rc::gen::element(100, 1 << 20, 200 << 20));
    const std::uint64_t hosts = *rc::gen::element(1, 2, 3, 7, 100);
    std::vector<std::uint64_t> seen;
    for (std::uint64_t host = 0; host < hosts; ++host) {
      const auto ids = IdsInOrder(split, {shuffle, seed, 3, host, hosts});
      RC_ASSERT(ids.size() - (split.Records() / hosts) <= 1U);
      seen.insert(seen.end(), ids.begin(), ids.end());
    }
    if (shuffle) std::ranges::sort(seen);
    std::vector<std::uint64_t> all(split.Records());
    std::iota(all.begin(), all.end(), 0);
    RC_ASSERT(seen == all);
  }));
}

TEST(Order, FewBatchMatesRecurInTheNextEpoch) {
  constexpr std::uint64_t kRecords = 100'000;
  constexpr std::uint64_t kBatch = 256;
  // Thumbnails in one shard, and ImageNet's photos in 128 MB shards.
  for (const auto& split :
       {SplitOf({kRecords}, 800), SplitOf(std::vector<std::uint64_t>(80, 1250), 110'000)}) {
    for (const std::uint64_t hosts : {1, 7}) {
      std::vector<std::array<std::uint64_t, 2>> batch_of(kRecords);
      for (std::uint64_t run = 0; run < 2 * hosts; ++run) {
        const auto ids = IdsInOrder(split, {true, 0, run % 2, run / 2, hosts});
        for (std::size_t i = 0; i < ids.size(); ++i) {
          batch_of[ids[i]][run % 2] = (run * kRecords) + (i / kBatch);
        }
      }
      std::map<std::array<std::uint64_t, 2>, std::uint64_t> together;
      std::uint64_t recurring_pairs = 0;
      for (const auto& batches : batch_of) recurring_pairs += together[batches]++;
      EXPECT_LT(2.0 * recurring_pairs / (kRecords * (kBatch - 1)), 0.03);
    }
  }
}

TEST(Order, AWindowStaysNear128Megabytes) {
  const auto split = SplitOf(std::vector<std::uint64_t>(80, 1250), 110'000);
  const auto order = OrderWholeSplit(split, {.shuffle = true});
  for (const Window& window : order->windows()) {
    EXPECT_NEAR(window.draws * 110'000.0, 128 << 20, 8 << 20);
  }
}

}  // namespace
}  // namespace shardline::loader
