#pragma once

// The third step of packing: one task for each shard.

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "shardline/base/progress.h"
#include "shardline/pack/committing/journal.h"
#include "shardline/pack/committing/receipt.h"
#include "shardline/pack/plan.h"
#include "shardline/pack/writing/converter.h"

namespace shardline::pack {

// Tasks that run at once through one writer share its threads and memory. Thread-safe.
class ShardWriter {
 public:
  // The plan has been claimed. All three must outlive the writer.
  ShardWriter(storage::Storage& storage, const Plan& plan, Progress& progress);

  // `entries` are all those assigned to the shard, in any order. A finished shard is kept.
  // The task may be repeated, even at the same time elsewhere or after the commit.
  Receipt Write(const dataset::ShardId& shard, std::vector<source::Entry> entries);

 private:
  std::optional<Receipt> KeepOrClear(const dataset::ShardId& shard);
  Receipt WriteAfresh(const dataset::ShardId& shard, const std::vector<source::Entry>& entries);
  void ConvertInOrder(const std::vector<source::Entry>& entries,
                      const std::function<void(Converted&&)>& emit);
  void Count(const Receipt& receipt);

  storage::Storage& storage_;
  const Plan& plan_;
  Progress& progress_;
  const std::string build_ = Build();
  Journal journal_;
  std::mutex mutex_;
  RejectionLimit limit_;
  std::map<std::string, std::size_t> counted_;  // By shard, so a repeated task adds nothing.
  Converter converter_;
};

}  // namespace shardline::pack
