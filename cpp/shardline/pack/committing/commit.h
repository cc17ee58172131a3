#pragma once

// The last step of packing: from the shards' receipts to the manifest.

#include "shardline/base/error.h"
#include "shardline/base/progress.h"
#include "shardline/pack/report.h"

namespace shardline::pack {

// A shard is not there as its receipt says, perhaps because a twin is writing it again.
struct UnfinishedShard : Error {
  using Error::Error;
};

// Checks that every shard is there as its receipt says and every input is accounted for, then
// writes the remaining files, the manifest last. Safe to repeat. The report is of the dataset that
// the folder holds, whoever committed it. Warnings go to `progress`.
Report Commit(storage::Storage& storage, const Plan& plan, Progress& progress);

}  // namespace shardline::pack
