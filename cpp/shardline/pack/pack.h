#pragma once

#include "shardline/base/progress.h"
#include "shardline/pack/options.h"
#include "shardline/pack/report.h"
#include "shardline/storage/storage.h"

namespace shardline::pack {

// Runs the four steps (list, plan, write, commit) on this machine's threads.
// After a failure of any kind, the same call keeps the finished shards and goes on.
Report Pack(storage::Storage& storage, const Options& options, Progress& progress);

}  // namespace shardline::pack
