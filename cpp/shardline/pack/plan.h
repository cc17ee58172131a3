#pragma once

// What was decided for a dataset, and where each entry goes. It is saved as sources/plan.json.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "shardline/base/error.h"
#include "shardline/dataset/format/layout.h"
#include "shardline/dataset/format/manifest.h"
#include "shardline/pack/options.h"
#include "shardline/source/entry.h"
#include "shardline/storage/storage.h"

namespace shardline::pack {

struct Volume {
  std::uint64_t images = 0;
  std::uint64_t bytes = 0;

  void Add(const Volume& more) {
    images += more.images;
    bytes += more.bytes;
  }
  bool operator==(const Volume&) const = default;

  auto Fields() { return std::tie(images, bytes); }
};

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
  std::string pattern = {};  // See source::Overview.

  // The split hashes that go to train after all, since a class would have no image there.
  std::set<std::uint64_t> promoted = {};
  std::vector<std::string> untrained = {};  // The classes that are planned to have none.
  std::set<std::uint64_t> vetted = {};      // Hashes of what --exclude and --relabel name.
  bool is_former = false;  // Saved by release 0.2.0 or earlier, which stopped on less.

  Volume Images() const;  // Of all splits.
  // The entries that shard tasks account for: all but the ignored.
  std::uint64_t Inputs() const;
  bool IsTooManyToReject(std::uint64_t count) const;
  std::string PathOf(std::string_view file) const;
};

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

// Where an entry goes, as far as it alone can tell. Changing any of this moves users' images
// between splits and shards.

// The split that the source gives the entry, unless --split divides it.
std::optional<dataset::Split> NamedSplit(const source::Entry& entry, const Options& options);

// What it shares a split with: its group, or the original that its name shows. Empty for nothing.
std::string_view GroupOf(const source::Entry& entry, const Options& options);

// Of its group, or else its content, or its name under --split-by path. Independent of `PlaceHash`.
std::uint64_t SplitHash(const source::Entry& entry, const Options& options);

// Picks the shard, by range, and the place in it.
std::uint64_t PlaceHash(const source::Entry& entry, const Options& options);

// The split that the shares give a split hash.
dataset::Split SplitByShares(std::uint64_t hash, const Options& options);

// What --stratify groups images by: the entry's labels, each followed by a line break.
std::string Stratum(const source::Entry& entry);

// Likewise under --stratify, by the stratum's cuts.
dataset::Split SplitByCuts(std::uint64_t hash, std::array<std::uint64_t, 2> cuts);

// The error that `problem` is, with the way past it.
Error UntrainedError(const std::string& problem);

}  // namespace shardline::pack
