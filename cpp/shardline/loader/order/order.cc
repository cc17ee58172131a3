#include "shardline/loader/order/order.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "shardline/base/random.h"

namespace shardline::loader {
namespace {

std::uint64_t MeanRecordBytes(const dataset::ShardInfo& shard) {
  return shard.size / shard.records;
}

// The host's run of records, from the shards laid in a ring.
std::vector<Block> HostBlocks(const dataset::SplitInfo& split, const OrderKey& key) {
  const std::uint64_t records = split.Records();
  std::vector<std::uint32_t> ring(split.shards.size());
  std::iota(ring.begin(), ring.end(), 0);
  std::uint64_t skip = (key.host * (records / key.hosts)) + std::min(key.host, records % key.hosts);
  std::uint64_t wanted = (records / key.hosts) + (key.host < records % key.hosts ? 1 : 0);
  if (key.shuffle) {
    Random random{kShardStream, key.seed, key.epoch};
    random.Shuffle(ring);
    // Turning the ring gives each host other records each epoch, even from a single shard.
    skip += random.Below(records);
  }

  std::vector<Block> blocks;
  for (std::size_t i = 0; wanted > 0; i = (i + 1) % ring.size()) {
    const dataset::ShardInfo& shard = split.shards[ring[i]];
    std::uint64_t first = std::min(skip, shard.records);
    skip -= first;
    while (first < shard.records && wanted > 0) {
      const std::uint64_t full = std::max<std::uint64_t>(1, kBlockBytes / MeanRecordBytes(shard));
      const auto count =
          static_cast<std::uint32_t>(std::min({full, shard.records - first, wanted}));
      blocks.push_back({ring[i], count, first});
      first += count;
      wanted -= count;
    }
  }
  return blocks;
}

std::vector<Window> HostWindows(const dataset::SplitInfo& split, const OrderKey& key) {
  std::vector<Block> blocks = HostBlocks(split, key);
  if (key.shuffle) Random{kBlockStream, key.seed, key.epoch, key.host}.Shuffle(blocks);

  // Windows of equal size, so that the last one mixes as well as the others.
  const auto bytes_of = [&](const Block& block) {
    return block.count * MeanRecordBytes(split.shards[block.shard]);
  };
  std::uint64_t total = 0;
  for (const Block& block : blocks) total += bytes_of(block);
  if (total == 0) return {};
  const std::uint64_t target = DivideUp(total, DivideUp(total, kWindowBytes));

  std::vector<Window> windows;
  std::uint64_t placed = 0;
  for (const Block& block : blocks) {
    if (placed >= windows.size() * target) windows.emplace_back();
    windows.back().blocks.push_back(block);
    windows.back().draws += block.count;
    placed += bytes_of(block);
  }
  return windows;
}

class WholeSplitOrder final : public EpochOrder {
 public:
  WholeSplitOrder(const dataset::SplitInfo& split, const OrderKey& key)
      : EpochOrder(split), key_(key) {
    for (Window& window : HostWindows(split, key)) Add(std::move(window));
  }

  std::vector<Draw> Draws(std::size_t window) const override {
    std::vector<Draw> draws;
    draws.reserve(windows()[window].draws);
    for (const Block& block : windows()[window].blocks) {
      for (std::uint32_t i = 0; i < block.count; ++i) draws.push_back({FirstId(block) + i});
    }
    if (key_.shuffle)
      Random{kWindowStream, key_.seed, key_.epoch, key_.host, window}.Shuffle(draws);
    return draws;
  }

 private:
  OrderKey key_;
};

}  // namespace

EpochOrder::EpochOrder(const dataset::SplitInfo& split) {
  std::int64_t id = 0;
  for (const dataset::ShardInfo& shard : split.shards) {
    first_ids_.push_back(std::exchange(id, id + static_cast<std::int64_t>(shard.records)));
  }
  first_ids_.push_back(id);
}

std::int64_t EpochOrder::FirstId(const Block& block) const {
  return first_ids_[block.shard] + static_cast<std::int64_t>(block.first);
}

Block EpochOrder::BlockOf(std::int64_t id) const {
  const auto first = std::ranges::upper_bound(first_ids_, id) - 1;
  return {static_cast<std::uint32_t>(first - first_ids_.begin()), 1,
          static_cast<std::uint64_t>(id - *first)};
}

std::uint64_t EpochOrder::RecordsFrom(const Block& block) const {
  return first_ids_[block.shard + 1] - FirstId(block);
}

std::shared_ptr<const EpochOrder> OrderWholeSplit(const dataset::SplitInfo& split,
                                                  const OrderKey& key) {
  return std::make_shared<WholeSplitOrder>(split, key);
}

}  // namespace shardline::loader
