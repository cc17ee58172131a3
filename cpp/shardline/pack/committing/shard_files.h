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

// Has `intent` delete what packs went on to publish after they were overwritten, if they died
// before noticing.
void AddReplacedShards(Intent& intent, const Contents& contents, const Plan& plan,
                       const std::vector<Intent>& history);

// The same for the shards of splits that the manifest leaves out. Their files in sources/ stay,
// since those account for their rejections.
void AddLeftOutShards(Intent& intent, const Contents& contents, const Plan& plan,
                      const dataset::Manifest& manifest);

// Visits the text of each shard's receipt in order, with many reads in flight.
void ReadReceipts(storage::Storage& storage, const Plan& plan,
                  const std::vector<dataset::ShardId>& shards,
                  const std::function<void(const dataset::ShardId&, const std::string&)>& visit);

// Nothing if it is malformed, or comes from another plan or a build that does not mix with `build`.
std::optional<Receipt> UsableReceipt(std::string_view text, const dataset::ShardId& shard,
                                     const Plan& plan, std::string_view build);

}  // namespace shardline::pack
