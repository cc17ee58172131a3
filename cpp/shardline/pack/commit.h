#pragma once

// The last step of packing: from the shards' receipts to the manifest.

#include "shardline/base/progress.h"
#include "shardline/pack/report.h"

namespace shardline::pack {

// Checks that every shard is there as its receipt says and every input is accounted for, then
// writes the remaining files, the manifest last. Safe to repeat. Warnings go to `progress`.
Report Commit(storage::Storage& storage, const Plan& plan, Progress& progress);

}  // namespace shardline::pack
