#include "shardline/dataset/format/layout.h"

#include <fmt/core.h>

namespace shardline::dataset {

std::string ShardId::Stem() const {
  return fmt::format("{}-{:05}-of-{:05}", SplitName(split), index, count);
}

std::vector<ShardId> AllShards(const PerSplit<std::uint32_t>& counts) {
  std::vector<ShardId> shards;
  for (const Split split : kSplits) {
    for (std::uint32_t i = 0; i < counts[split]; ++i) shards.push_back({split, i, counts[split]});
  }
  return shards;
}

}  // namespace shardline::dataset
