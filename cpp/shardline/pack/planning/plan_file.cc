// sources/plan.json

#include <algorithm>

#include "shardline/base/json/json.h"
#include "shardline/pack/planning/plan.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::pack {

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
                     {"suggestions", SuggestionsToJson(plan.suggestions)},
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
              .suggestions = SuggestionsFromJson(json.value("suggestions", Json::array())),
              .pattern = UnescapeBytes(json.value("pattern", "")),
              .promoted = json.value("promoted", std::set<std::uint64_t>()),
              .untrained = NamesFromJson(json.value("untrained", Json::array())),
              .vetted = json.value("vetted", std::set<std::uint64_t>()),
              .is_former = !json.contains("promoted")};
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

}  // namespace shardline::pack
