#pragma once

// Whether a shard's files are those that its receipt vouches for. Twins that saw different inputs
// may each have published some of them.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shardline/pack/committing/journal.h"
#include "shardline/pack/committing/receipt.h"

namespace shardline::pack {

// Those of the shard's files that are there.
Contents StatShard(storage::Storage& storage, const Plan& plan, const dataset::ShardId& shard);

// The first file that is missing or differs. Where the store keeps no checksums they are read,
// though not records of the very version that was published, if `trust_version`.
std::optional<std::string> FirstMismatch(storage::Storage& storage, const Contents& contents,
                                         const Receipt& receipt, bool trust_version);

// Visits the text of each shard's receipt in order, with many reads in flight.
void ReadReceipts(storage::Storage& storage, const Plan& plan,
                  const std::vector<dataset::ShardId>& shards,
                  const std::function<void(const dataset::ShardId&, const std::string&)>& visit);

// Nothing if it is malformed, or comes from another plan or another build than `build`.
std::optional<Receipt> UsableReceipt(std::string_view text, const dataset::ShardId& shard,
                                     const Plan& plan, std::string_view build);

}  // namespace shardline::pack
