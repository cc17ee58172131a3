#pragma once

// Who may write to a dataset's folder: whoever's plan is saved there.

#include <functional>
#include <optional>
#include <string>

#include "shardline/dataset/dataset.h"
#include "shardline/pack/plan.h"

namespace shardline::pack {

// Names the files that differ from those of a saved plan, if the caller can tell.
using InputDifferences = std::function<std::string(const Plan& saved)>;

// Saves the plan in an empty folder, or joins the same plan there. Another plan is refused, saying
// what changed, or under --overwrite its files are removed. Returns the dataset if it is finished
// already. Safe to repeat until the commit.
std::optional<dataset::Dataset> Claim(storage::Storage& storage, const Plan& plan,
                                      const InputDifferences& differences = {});

// Throws unless the folder still belongs to this plan.
void RequireClaim(storage::Storage& storage, const Plan& plan);

// Removes the shards' files, receipts first.
void DeleteShards(storage::Storage& storage, const Plan& plan,
                  const std::vector<dataset::ShardId>& shards);

}  // namespace shardline::pack
