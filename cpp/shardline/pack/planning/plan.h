#pragma once

// The second step of packing: from a listing's summary to where each entry goes.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/layout.h"
#include "shardline/pack/options.h"
#include "shardline/pack/planning/summary.h"
#include "shardline/source/source.h"

namespace shardline::pack {

struct Plan {
  Options options;
  std::string layout;       // How the source was understood.
  std::string fingerprint;  // Of the inputs, the classes and the recipe.
  std::vector<std::string> classes;
  bool multi_label = false;

  dataset::PerSplit<std::uint32_t> shards;
  dataset::PerSplit<Volume> volumes;
  dataset::Tally rejected;  // Already while listing.
  dataset::Tally ignored;

  // For each stratum, the split hashes at which test ends and validation ends.
  std::map<std::string, std::array<std::uint64_t, 2>> cuts;
  std::map<std::string, dataset::Split> group_splits;

  bool reuses = false;  // Whether `options.reuse` has records of use.
  std::vector<std::string> warnings;
  Suggestions suggestions = {};  // That go with them.
  std::string pattern = {};      // See source::Overview.

  // The split hashes that go to train after all, since a class would have no image there.
  std::set<std::uint64_t> promoted = {};
  std::vector<std::string> untrained = {};  // The classes that are planned to have none.
  std::set<std::uint64_t> vetted = {};      // Hashes of what --exclude and --relabel name.
  bool is_former = false;  // Saved by release 0.2.0 or earlier, which stopped on less.

  // The entries that shard tasks account for: all but the ignored.
  std::uint64_t Inputs() const;
  bool IsTooManyToReject(std::uint64_t count) const;
  std::string PathOf(std::string_view file) const;
};

// What the source has to know about a pack.
source::Job SourceJob(storage::Storage& storage, const Options& options, int ways,
                      Progress* progress = nullptr);

// Throws when the source cannot make a dataset. `storage` is for the files that options name.
Plan MakePlan(storage::Storage& storage, const Options& options, const source::Overview& overview,
              Summary summary, Progress* progress = nullptr);

dataset::Split SplitOf(const source::Entry& entry, const Plan& plan);

// The shard whose task accounts for an entry that is not ignored.
dataset::ShardId Assign(const source::Entry& entry, const Plan& plan);

std::string FormatPlan(const Plan& plan);
Plan ParsePlan(std::string_view text, std::string_view path);

// The plan in a dataset's folder, if packing has begun there.
std::optional<Plan> ReadSavedPlan(storage::Storage& storage, const std::string& folder);

// Its fingerprint alone, from the start of the file.
std::optional<std::string> ReadSavedFingerprint(storage::Storage& storage,
                                                const std::string& folder);

}  // namespace shardline::pack
