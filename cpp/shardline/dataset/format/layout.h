#pragma once

// The names of a dataset's files, relative to its folder.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shardline/dataset/format/split.h"

namespace shardline::dataset {

inline constexpr std::string_view kManifestFile = "manifest.json";
inline constexpr std::string_view kRejectedFile = "rejected.jsonl";
inline constexpr std::string_view kPlanFile = "sources/plan.json";
inline constexpr std::string_view kTfdsInfoFile = "dataset_info.json";
inline constexpr std::string_view kTfdsFeaturesFile = "features.json";
inline constexpr std::string_view kTfdsLabelsFile = "image.class.label.labels.txt";

// The names have five digits.
inline constexpr std::uint32_t kMaxShards = 99'999;

struct ShardId {
  Split split = Split::kTrain;
  std::uint32_t index = 0;
  std::uint32_t count = 1;  // Shards in the split.

  std::string Stem() const;  // train-00000-of-00008
  std::string RecordsFile() const { return Stem() + ".tfrecord"; }
  std::string IndexFile() const { return "index/" + Stem() + ".idx"; }
  std::string SourcesFile() const { return "sources/" + Stem() + ".jsonl"; }
  std::string ReceiptFile() const { return "sources/" + Stem() + ".receipt.json"; }

  // All four, with the receipt that vouches for the others first.
  std::vector<std::string> Files() const {
    return {ReceiptFile(), SourcesFile(), IndexFile(), RecordsFile()};
  }

  bool operator==(const ShardId&) const = default;
};

// Every shard of every split, in order.
std::vector<ShardId> AllShards(const PerSplit<std::uint32_t>& counts);

}  // namespace shardline::dataset
