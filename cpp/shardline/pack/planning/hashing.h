#pragma once

// Where an entry goes, as far as it alone can tell. Changing any of this moves users' images
// between splits and shards.

#include <cstdint>
#include <optional>
#include <string>

#include "shardline/pack/options.h"
#include "shardline/source/entry.h"

namespace shardline::pack {

// The split that the source gives the entry, unless --split divides it.
std::optional<dataset::Split> NamedSplit(const source::Entry& entry, const Options& options);

// Of the entry's group, or else its name. Independent of `PlaceHash`.
std::uint64_t SplitHash(const source::Entry& entry, const Options& options);

// Picks the shard, by range, and the place in it.
std::uint64_t PlaceHash(const source::Entry& entry, const Options& options);

// The split that the shares give a split hash.
dataset::Split SplitByShares(std::uint64_t hash, const Options& options);

// What --stratify groups images by: the entry's labels, each followed by a line break.
std::string Stratum(const source::Entry& entry);

}  // namespace shardline::pack
