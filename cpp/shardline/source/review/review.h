#pragma once

// A look at a finished listing, before anything is packed. We suggest only what we have tried.

#include <cstdint>

#include "shardline/base/error.h"
#include "shardline/dataset/format/manifest.h"
#include "shardline/source/listing/sample.h"
#include "shardline/source/options.h"
#include "shardline/source/source.h"
#include "shardline/storage/storage.h"

namespace shardline::source {

struct Listed {
  const Overview& overview;
  const Sample& sample;  // Of the main source.
  const dataset::Tally& classes;
  std::uint64_t images;
  bool is_whole = true;        // A trial lists only the start of a large source.
  bool counts_others = false;  // `classes` and `images` take in sources that the options lack.
};

// Throws kData, with suggestions, if the source has probably been misread.
void ReviewListing(storage::Storage& storage, const Options& options, const Settings& settings,
                   const Listed& listed);

// Those of `ways` that give a sensible listing and raise no doubt, each with its outcome. One that
// only leads to another stop is extended by what that suggests.
Suggestions TryWays(storage::Storage& storage, const Options& options, const Settings& settings,
                    const Suggestions& ways);

// Untried ways to read the main source otherwise: by other columns, if it is a label file, and
// else by a pattern, a label file or the shards that it holds. `sample` may be empty.
Suggestions OtherWays(storage::Storage& storage, const Options& options, Sample sample);

// For a listing without images.
Suggestions WaysToImages(storage::Storage& storage, const Options& options,
                         const Settings& settings);

}  // namespace shardline::source
