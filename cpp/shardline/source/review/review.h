#pragma once

// A look at a finished listing, before anything is packed.

#include <cstdint>

#include "shardline/base/error.h"
#include "shardline/dataset/format/manifest.h"
#include "shardline/source/listing/sample.h"
#include "shardline/source/source.h"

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

// For a listing without images.
Suggestions WaysToImages(storage::Storage& storage, const Options& options,
                         const Settings& settings);

}  // namespace shardline::source
