#pragma once

// Who may write to a dataset's folder: whoever's plan is saved there.

#include <functional>
#include <string>

#include "shardline/pack/plan.h"
#include "shardline/pack/report.h"

namespace shardline::pack {

// Names the files that differ from those of a saved plan, if the caller can tell.
using InputDifferences = std::function<std::string(const Plan& saved)>;

// Saves the plan in an empty folder, or joins the same plan there, dropping the shards that may
// come out better now. Another plan is refused, saying what changed, or under --overwrite its files
// are removed. Safe to repeat until the commit.
// A dry run claims nothing. The report is final unless it `NeedsWriting`.
// Given a `job` that names this run alone, a repeat removes nothing, however late it comes.
Report Begin(storage::Storage& storage, Plan plan, const InputDifferences& differences = {},
             const std::string& job = "");

// Throws unless the folder still belongs to this plan. Its cost does not grow with the plan.
void RequireClaim(storage::Storage& storage, const Plan& plan);

}  // namespace shardline::pack
