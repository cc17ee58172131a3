#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/manifest.h"
#include "shardline/pack/harm.h"
#include "shardline/pack/plan.h"

namespace shardline::pack {

// Reasons that lie in the moment rather than in the file, so that a later run may do better.
inline constexpr std::string_view kChangedReason = "changed";
inline constexpr std::string_view kUnreadableReason = "unreadable";

struct Rejection {
  std::string name;
  std::string reason;
  std::string detail;
  image::Losses losses = {};  // If the rendering ruined it.
};

// A line of rejected.jsonl.
std::string FormatRejection(const Rejection& rejection);

// What one shard task did. Written after the shard's other files, so it vouches for them.
struct Receipt {
  std::string fingerprint;  // The plan's.
  std::string build;
  dataset::ShardInfo shard;
  std::map<std::int64_t, std::uint64_t> class_counts;
  dataset::Tally converted;
  std::uint64_t total_width = 0;
  std::uint64_t total_height = 0;
  std::vector<Rejection> rejections;
  std::uint64_t reused = 0;  // Of the records.

  // The first release recorded none of these.
  std::optional<std::uint32_t> sources_crc32c;
  std::optional<std::string> version;  // Of the records' file.
  std::uint64_t unindexed = 0;         // JPEGs without an index.
  // Each record's class ids and then a space, as in "0 2 0,1 ". Only the loader reads them back.
  std::string labels = {};
  image::Losses losses = {};
  // Earlier releases stored metadata, and pictures that had come out black or blank.
  bool screened = true;
};

// The versions of Shardline and its codecs.
std::string Build();

// An earlier release stores the same pictures as this one, given the same codecs. So this puts our
// version in its place, and leaves any other build as it is. Shards mix only if the results match.
std::string AsThisRelease(const std::string& build);

// Whether an earlier release, which read fewer formats, rejected the file for its format.
bool MayBeReadNow(const Rejection& rejection, const std::string& build);

std::string FormatReceipt(const Receipt& receipt);
Receipt ParseReceipt(std::string_view text, const dataset::ShardId& shard);

// Counts a job's rejections against --max-rejected.
class RejectionLimit {
 public:
  // The plan must outlive it.
  explicit RejectionLimit(const Plan& plan) : plan_(plan) {}

  // Throws kData, with the reasons and a few names, once there are too many.
  void Count(const Rejection& rejection);

  // Of an image that was packed, which a suggested range must suit too.
  void Notice(const image::Losses& losses);

  const dataset::Tally& tally() const { return tally_; }

  // Those reasons and names, on lines of their own.
  std::string Details() const;

 private:
  const Plan& plan_;
  Harm harm_ = {.has_begun = true};
  dataset::Tally tally_;
  std::string examples_;
};

}  // namespace shardline::pack
