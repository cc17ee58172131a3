#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "shardline/dataset/dataset.h"

namespace shardline::loader {

// The class ids of each record of a shard.
class ShardLabels {
 public:
  void AddRecord(std::span<const std::int64_t> labels);

  std::size_t records() const { return starts_.size() - 1; }
  std::span<const std::uint32_t> Of(std::size_t record) const {
    return std::span(labels_).subspan(starts_[record], starts_[record + 1] - starts_[record]);
  }

 private:
  std::vector<std::uint32_t> labels_;
  std::vector<std::uint32_t> starts_ = {0};
};

// From the shards' receipts. A shard whose receipt does not list them is read through instead, so
// the process remembers the last answer for the next loader.
std::shared_ptr<const std::vector<ShardLabels>> ReadLabels(storage::Storage& storage,
                                                           const dataset::Dataset& dataset,
                                                           std::vector<dataset::ShardInfo> shards,
                                                           const std::stop_token& stop);

}  // namespace shardline::loader
