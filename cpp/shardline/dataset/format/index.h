#pragma once

// DALI's index: a line "offset size" for each record of a shard.

#include <cstdint>
#include <future>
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

// Starts reading a shard's index; `get` parses it. The arguments must outlive the future.
std::future<Offsets> ReadIndex(storage::Storage& storage, const Dataset& dataset,
                               const ShardInfo& shard);

// Waits for a read of `file` at `offset`, and reports a missing file as damage.
std::string AwaitRead(std::future<std::string>& read, const Dataset& dataset, std::string_view file,
                      std::uint64_t offset);

}  // namespace shardline::dataset
