#include "shardline/loader/order/plan.h"

#include <algorithm>
#include <utility>

namespace shardline::loader {
namespace {

class WholeSplitPlan final : public Plan {
 public:
  WholeSplitPlan(const dataset::SplitInfo& split, const OrderKey& key) : Plan(split), key_(key) {
    for (auto& [blocks, records] : PlanEpoch(split, key)) Add({std::move(blocks), records});
  }

  std::vector<Draw> Draws(std::size_t window) const override {
    std::vector<std::int64_t> ids;
    for (const Block& block : windows()[window].blocks) {
      for (std::uint32_t i = 0; i < block.count; ++i) ids.push_back(FirstId(block) + i);
    }
    std::vector<Draw> draws;
    draws.reserve(ids.size());
    for (const std::uint32_t place : MixWindow({{}, ids.size()}, window, key_)) {
      draws.push_back({ids[place]});
    }
    return draws;
  }

 private:
  OrderKey key_;
};

}  // namespace

Plan::Plan(const dataset::SplitInfo& split) {
  std::int64_t id = 0;
  for (const dataset::ShardInfo& shard : split.shards) {
    first_ids_.push_back(std::exchange(id, id + static_cast<std::int64_t>(shard.records)));
  }
  first_ids_.push_back(id);
}

std::int64_t Plan::FirstId(const Block& block) const {
  return first_ids_[block.shard] + static_cast<std::int64_t>(block.first);
}

Block Plan::BlockOf(std::int64_t id) const {
  const auto first = std::ranges::upper_bound(first_ids_, id) - 1;
  return {static_cast<std::uint32_t>(first - first_ids_.begin()), 1,
          static_cast<std::uint64_t>(id - *first)};
}

std::uint64_t Plan::RecordsFrom(const Block& block) const {
  return first_ids_[block.shard + 1] - FirstId(block);
}

std::shared_ptr<const Plan> PlanWholeSplit(const dataset::SplitInfo& split, const OrderKey& key) {
  return std::make_shared<WholeSplitPlan>(split, key);
}

}  // namespace shardline::loader
