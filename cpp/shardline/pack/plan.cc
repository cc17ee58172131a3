#include "shardline/pack/plan.h"

#include <algorithm>

#include "shardline/base/hash.h"
#include "shardline/base/json/json.h"
#include "shardline/base/random.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {
namespace {

enum HashPurpose : std::uint8_t { kForSplit = 1, kForPlace = 2 };

}  // namespace

Volume Plan::Images() const {
  Volume all;
  for (const Volume& volume : volumes.values) all.Add(volume);
  return all;
}

std::uint64_t Plan::Inputs() const { return dataset::Total(rejected) + Images().images; }

bool Plan::IsTooManyToReject(std::uint64_t count) const {
  const std::uint64_t inputs = Inputs();
  const double share = options.max_rejected;
  // A few bad files do not stop a small source, unless they are over a third of it.
  const std::uint64_t allowed = share == 0 ? 0 : std::clamp<std::uint64_t>(inputs / 3, 5, 20);
  return count > allowed && static_cast<double>(count) / static_cast<double>(inputs) > share;
}

std::string Plan::PathOf(std::string_view file) const {
  return storage::Join(options.dataset, file);
}

std::string FormatPlan(const Plan& plan) {
  Json splits = Json::object();
  for (const dataset::Split split : dataset::kSplits) {
    splits[std::string(dataset::SplitName(split))] = {{"images", plan.volumes[split].images},
                                                      {"bytes", plan.volumes[split].bytes},
                                                      {"shards", plan.shards[split]}};
  }
  return PrettyJson({{"format_version", dataset::kFormatVersion},
                     {"fingerprint", plan.fingerprint},
                     {"options", OptionsToJson(plan.options)},
                     {"layout", plan.layout},
                     {"splits", splits},
                     {"rejected", plan.rejected},
                     {"ignored", plan.ignored},
                     {"multi_label", plan.multi_label},
                     {"classes", NamesToJson(plan.classes)},
                     {"reuses", plan.reuses},
                     {"warnings", plan.warnings},
                     {"pattern", EscapeBytes(plan.pattern)},
                     {"promoted", plan.promoted},
                     {"untrained", NamesToJson(plan.untrained)},
                     {"vetted", plan.vetted},
                     {"cuts", NamedValuesToJson(plan.cuts)},
                     {"group_splits", NamedValuesToJson(plan.group_splits)}});
}

Plan ParsePlan(std::string_view text, std::string_view path) {
  return ReadJson(text, path, [&](const Json& json) {
    if (json.at("format_version") != dataset::kFormatVersion) {
      throw Error(ErrorKind::kData, "{} was written by a newer Shardline. Upgrade Shardline", path);
    }
    Plan plan{.options = OptionsFromJson(json.at("options")),
              .layout = json.at("layout"),
              .fingerprint = json.at("fingerprint"),
              .classes = NamesFromJson(json.at("classes")),
              .multi_label = json.at("multi_label"),
              .rejected = json.at("rejected"),
              .ignored = json.at("ignored"),
              .cuts = NamedValuesFromJson<std::array<std::uint64_t, 2>>(json.at("cuts")),
              .group_splits = NamedValuesFromJson<dataset::Split>(json.at("group_splits")),
              .reuses = json.value("reuses", false),
              .warnings = json.value("warnings", std::vector<std::string>()),
              .pattern = UnescapeBytes(json.value("pattern", "")),
              .promoted = json.value("promoted", std::set<std::uint64_t>()),
              .untrained = NamesFromJson(json.value("untrained", Json::array())),
              .vetted = json.value("vetted", std::set<std::uint64_t>()),
              .is_former = !json.contains("promoted")};
    if (!json.at("options").contains("split_by")) plan.options.split_by = SplitBy::kPath;
    for (const dataset::Split split : dataset::kSplits) {
      const Json& entry = json.at("splits").at(std::string(dataset::SplitName(split)));
      plan.volumes[split] = {entry.at("images"), entry.at("bytes")};
      plan.shards[split] = std::min(entry.at("shards").get<std::uint32_t>(), dataset::kMaxShards);
    }
    return plan;
  });
}

std::optional<Plan> ReadSavedPlan(storage::Storage& storage, const std::string& folder) {
  const std::string path = storage::Join(folder, dataset::kPlanFile);
  const std::optional<std::string> text = storage::ReadIfPresent(storage, path);
  if (!text) return std::nullopt;
  return ParsePlan(*text, Printable(path));
}

std::optional<std::string> ReadSavedFingerprint(storage::Storage& storage,
                                                const std::string& folder) {
  constexpr std::string_view kKey = R"("fingerprint": ")";
  constexpr std::uint64_t kStartBytes = 256;
  std::string start;
  try {
    start = storage.Read({.path = storage::Join(folder, dataset::kPlanFile), .length = kStartBytes})
                .get();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    return std::nullopt;
  }
  if (const std::size_t key = start.find(kKey); key != std::string::npos) {
    const std::size_t from = key + kKey.size();
    return start.substr(from, start.find('"', from) - from);
  }
  // It is not as FormatPlan left it.
  const std::optional<Plan> saved = ReadSavedPlan(storage, folder);
  return saved ? std::optional(saved->fingerprint) : std::nullopt;
}

std::optional<dataset::Split> NamedSplit(const source::Entry& entry, const Options& options) {
  if (options.for_scoring) return entry.split.value_or(dataset::Split::kTest);
  if (options.split && entry.split == dataset::Split::kTrain) return std::nullopt;
  return entry.split;
}

std::string_view GroupOf(const source::Entry& entry, const Options& options) {
  if (!entry.group.empty() || options.split_by == SplitBy::kPath) return entry.group;
  if (options.source.group_by == "none") return "";
  // Roboflow names each edited copy ORIGINAL.rf.HASH.jpg.
  const std::string_view name = storage::NameOf(entry.name);
  const std::size_t mark = name.rfind(".rf.");
  return mark == std::string_view::npos ? "" : name.substr(0, mark);
}

std::uint64_t SplitHash(const source::Entry& entry, const Options& options) {
  const std::uint64_t seed = Random{options.seed, kForSplit}.Next();
  if (const std::string_view group = GroupOf(entry, options); !group.empty()) {
    return Hash(group, seed);
  }
  if (options.split_by == SplitBy::kPath || !entry.crc32c) return Hash(entry.name, seed);
  return Random{seed, *entry.crc32c, entry.size}.Next();
}

std::uint64_t PlaceHash(const source::Entry& entry, const Options& options) {
  return Hash(entry.name, Random{options.seed, kForPlace}.Next());
}

dataset::Split SplitByShares(std::uint64_t hash, const Options& options) {
  using dataset::Split;
  const Shares shares = options.split.value_or(kDefaultShares);
  // Test takes the lowest hashes, so that changing the other shares leaves it as it was.
  const double point = static_cast<double>(hash >> 11) * 0x1p-53;
  if (point < shares[Split::kTest]) return Split::kTest;
  if (point < shares[Split::kTest] + shares[Split::kValidation]) return Split::kValidation;
  return Split::kTrain;
}

std::string Stratum(const source::Entry& entry) {
  std::string stratum;
  for (const std::string& label : entry.labels) stratum += label + '\n';
  return stratum;
}

dataset::Split SplitByCuts(std::uint64_t hash, std::array<std::uint64_t, 2> cuts) {
  const auto [test_end, validation_end] = cuts;
  if (hash < test_end) return dataset::Split::kTest;
  return hash < validation_end ? dataset::Split::kValidation : dataset::Split::kTrain;
}

dataset::Split SplitOf(const source::Entry& entry, const Plan& plan) {
  // Train is the one split sure to have a task.
  if (entry.kind != source::EntryKind::kImage) return dataset::Split::kTrain;
  if (const auto named = NamedSplit(entry, plan.options)) return *named;
  if (const auto pinned = plan.group_splits.find(entry.group); pinned != plan.group_splits.end()) {
    return pinned->second;
  }
  const std::uint64_t hash = SplitHash(entry, plan.options);
  if (plan.promoted.contains(hash)) return dataset::Split::kTrain;
  if (!plan.options.stratify) return SplitByShares(hash, plan.options);
  return SplitByCuts(hash, plan.cuts.at(Stratum(entry)));
}

dataset::ShardId Assign(const source::Entry& entry, const Plan& plan) {
  const dataset::Split split = SplitOf(entry, plan);
  const std::uint32_t count = plan.shards[split];
  return {split, static_cast<std::uint32_t>(ScaleHash(PlaceHash(entry, plan.options), count)),
          count};
}

Error UntrainedError(const std::string& problem) {
  return Error(ErrorKind::kData, "{}", problem)
      .With({Giving("allow_untrained", "true", "a dataset from which these cannot be learned")});
}

}  // namespace shardline::pack
