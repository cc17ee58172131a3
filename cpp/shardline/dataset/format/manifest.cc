#include "shardline/dataset/format/manifest.h"

#include <climits>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"
#include "shardline/record/framing.h"

namespace shardline::dataset {
namespace {

// Far above any real shard, and low enough that sums over a dataset cannot overflow.
constexpr std::uint64_t kMaxShardBytes = std::uint64_t{1} << 44;

void RequireInManifest(bool holds, std::string_view path, std::string_view problem) {
  if (!holds) throw Error(ErrorKind::kData, "{} is malformed: {}", path, problem);
}

std::uint64_t CountFromJson(const Json& json, const char* key, std::string_view path) {
  const Json& value = json.at(key);
  RequireInManifest(value.is_number_unsigned(), path, fmt::format("{} is not a count", key));
  return value.get<std::uint64_t>();
}

Tally TallyFromJson(const Json& json, const char* key, std::string_view path) {
  const Json& counts = json.at(key);
  RequireInManifest(counts.is_object(), path, fmt::format("{} is not an object", key));
  Tally tally;
  for (const auto& item : counts.items()) {
    tally[item.key()] = CountFromJson(counts, item.key().c_str(), path);
  }
  return tally;
}

Json SplitToJson(const SplitInfo& split) {
  Json shards = Json::array();
  for (const ShardInfo& shard : split.shards) {
    shards.push_back({{"file", shard.id.RecordsFile()},
                      {"records", shard.records},
                      {"size", shard.size},
                      {"crc32c", shard.crc32c},
                      {"index_crc32c", shard.index_crc32c}});
  }
  return {{"records", split.Records()}, {"class_counts", split.class_counts}, {"shards", shards}};
}

SplitInfo SplitFromJson(const Json& json, Split split, std::string_view path) {
  const Json& shards = json.at("shards");
  RequireInManifest(shards.size() <= kMaxShards, path, "a split has too many shards");
  SplitInfo info;
  for (const Json& count : json.at("class_counts")) {
    RequireInManifest(count.is_number_unsigned(), path, "class_counts holds what is not a count");
    info.class_counts.push_back(count.get<std::uint64_t>());
  }
  for (const Json& entry : shards) {
    const ShardInfo shard{
        .id = {split, static_cast<std::uint32_t>(info.shards.size()),
               static_cast<std::uint32_t>(shards.size())},
        .records = CountFromJson(entry, "records", path),
        .size = CountFromJson(entry, "size", path),
        .crc32c = static_cast<std::uint32_t>(CountFromJson(entry, "crc32c", path)),
        .index_crc32c = static_cast<std::uint32_t>(CountFromJson(entry, "index_crc32c", path))};
    const std::string file = shard.id.RecordsFile();
    RequireInManifest(entry.at("file") == file, path, "it should list " + file);
    RequireInManifest(
        shard.size <= kMaxShardBytes && shard.records <= shard.size / record::kFramingBytes, path,
        "the size of " + file + " does not fit its records");
    info.shards.push_back(shard);
  }
  RequireInManifest(info.Records() > 0 && info.Records() == CountFromJson(json, "records", path),
                    path, fmt::format("the records of {} do not add up", SplitName(split)));
  return info;
}

Manifest ManifestFromJson(const Json& json, std::string_view path) {
  const std::uint64_t version = CountFromJson(json, "format_version", path);
  if (version != kFormatVersion) {
    throw Error(ErrorKind::kData,
                "{} has format version {}, and this Shardline reads version {}. Upgrade Shardline",
                path, version, kFormatVersion);
  }
  Manifest manifest{
      .build = json.at("build"),
      .options = CompactJson(json.at("options")),
      .classes = NamesFromJson(json.at("classes")),
      .multi_label = json.at("multi_label"),
      .rejected = TallyFromJson(json, "rejected_by_reason", path),
      .ignored = TallyFromJson(json, "ignored_by_reason", path),
      .converted = TallyFromJson(json, "converted_by_reason", path),
      .mean_width = static_cast<int>(CountFromJson(json, "mean_width", path) & INT_MAX),
      .mean_height = static_cast<int>(CountFromJson(json, "mean_height", path) & INT_MAX)};
  for (const auto& item : json.at("splits").items()) {
    const std::optional<Split> split = FindSplit(item.key());
    RequireInManifest(split.has_value(), path, "it names the split " + Printable(item.key()));
    manifest.splits[*split] = SplitFromJson(item.value(), *split, path);
    RequireInManifest(manifest.splits[*split].class_counts.size() == manifest.classes.size(), path,
                      "class_counts does not match classes");
  }
  RequireInManifest(manifest.Packed() == CountFromJson(json, "packed", path) &&
                        Total(manifest.rejected) == CountFromJson(json, "rejected", path) &&
                        manifest.Listed() == CountFromJson(json, "listed", path),
                    path, "its counts do not add up");
  return manifest;
}

}  // namespace

std::uint64_t Total(const Tally& tally) {
  std::uint64_t total = 0;
  for (const auto& [reason, count] : tally) total += count;
  return total;
}

void AddTally(Tally& tally, const Tally& more) {
  for (const auto& [reason, count] : more) tally[reason] += count;
}

std::uint64_t SplitInfo::Records() const {
  std::uint64_t records = 0;
  for (const ShardInfo& shard : shards) records += shard.records;
  return records;
}

std::uint64_t SplitInfo::Bytes() const {
  std::uint64_t bytes = 0;
  for (const ShardInfo& shard : shards) bytes += shard.size;
  return bytes;
}

std::vector<Split> Manifest::Splits() const {
  std::vector<Split> present(kSplits.begin(), kSplits.end());
  std::erase_if(present, [&](Split split) { return splits[split].shards.empty(); });
  return present;
}

std::uint64_t Manifest::Packed() const {
  std::uint64_t records = 0;
  for (const SplitInfo& split : splits.values) records += split.Records();
  return records;
}

std::string FormatManifest(const Manifest& manifest) {
  Json splits = Json::object();
  for (const Split split : manifest.Splits()) {
    splits[std::string(SplitName(split))] = SplitToJson(manifest.splits[split]);
  }
  return PrettyJson({{"format_version", kFormatVersion},
                     {"build", manifest.build},
                     {"options", ParseJson(manifest.options, "the options")},
                     {"listed", manifest.Listed()},
                     {"packed", manifest.Packed()},
                     {"rejected", Total(manifest.rejected)},
                     {"ignored", Total(manifest.ignored)},
                     {"rejected_by_reason", manifest.rejected},
                     {"ignored_by_reason", manifest.ignored},
                     {"converted_by_reason", manifest.converted},
                     {"mean_width", manifest.mean_width},
                     {"mean_height", manifest.mean_height},
                     {"multi_label", manifest.multi_label},
                     {"classes", NamesToJson(manifest.classes)},
                     {"splits", splits}});
}

Manifest ParseManifest(std::string_view text, std::string_view path) {
  return ReadJson(text, path, [&](const Json& json) { return ManifestFromJson(json, path); });
}

}  // namespace shardline::dataset
