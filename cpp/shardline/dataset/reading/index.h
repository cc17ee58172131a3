#pragma once

// DALI's index: a line "offset size" for each record of a shard.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/dataset.h"

namespace shardline::dataset {

void AppendIndexLine(std::string& index, std::uint64_t offset, std::uint64_t size);

// Where each record starts, then where the last one ends.
using Offsets = std::vector<std::uint64_t>;

// Throws kData, naming the file and offset, unless the text is this shard's index.
Offsets ParseIndex(std::string_view text, const Dataset& dataset, const ShardInfo& shard);

}  // namespace shardline::dataset
