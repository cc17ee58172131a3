#pragma once

// We suggest only what we have tried.

#include "shardline/base/error.h"
#include "shardline/source/options.h"
#include "shardline/source/source.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

// Those of `ways` that give a sensible listing and raise no doubt, each with its outcome. One that
// only leads to another stop is extended by what that suggests.
Suggestions TryWays(storage::Storage& storage, const Options& options, const Settings& settings,
                    const Suggestions& ways);

// Untried ways to read the main source otherwise: by other columns, if it is a label file, and
// else by a pattern, a label file or the shards that it holds. `sample` may be empty.
Suggestions OtherWays(storage::Storage& storage, const Options& options, Sample sample);

}  // namespace shardline::source
