#pragma once

// The second step of packing: from a listing's summary to where each entry goes.

#include "shardline/pack/plan.h"
#include "shardline/pack/planning/summary.h"
#include "shardline/source/source.h"

namespace shardline::pack {

// What the source has to know about a pack.
source::Settings SourceSettings(storage::Storage& storage, const Options& options, int ways,
                                Progress* progress = nullptr);

// Throws when the source cannot make a dataset. `storage` is for the files that options name.
Plan MakePlan(storage::Storage& storage, const Options& options, const source::Overview& overview,
              Summary summary, Progress* progress = nullptr);

}  // namespace shardline::pack
