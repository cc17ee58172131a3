#pragma once

#include "shardline/pack/planning/summary.h"
#include "shardline/source/source.h"

namespace shardline::pack {

// Throws, with ways forward, if images that seem to belong together would be dealt out one by one.
void RefuseScatteredGroups(const Summary& summary, const source::Overview& overview,
                           const Options& options);

}  // namespace shardline::pack
