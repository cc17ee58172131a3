#include "shardline/dataset/describe.h"

#include <algorithm>

#include "shardline/base/json/json.h"
#include "shardline/base/text/text.h"

namespace shardline::dataset {
namespace {

std::string TallyLine(std::string_view title, const Tally& tally, std::string_view suffix = "") {
  if (tally.empty()) return "";
  return fmt::format("  {:<11} {} ({}){}\n", title, FormatCount(Total(tally)), ListTally(tally),
                     suffix);
}

}  // namespace

std::string ListNames(const std::vector<std::string>& names, std::size_t most_shown) {
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most_shown); ++i) {
    text += (i == 0 ? "" : ", ") + Printable(names[i]);
  }
  if (names.size() > most_shown) {
    text += fmt::format(" and {} more", FormatCount(names.size() - most_shown));
  }
  return text;
}

std::string ListTally(const Tally& tally) {
  std::vector<std::pair<std::string, std::uint64_t>> rows(tally.begin(), tally.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
  std::string text;
  for (const auto& [reason, count] : rows) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", FormatCount(count), Printable(reason));
  }
  return text;
}

std::vector<std::string> ClassWarnings(const Manifest& manifest) {
  std::vector<std::string> warnings;
  for (const Split split : kSplits) {
    const std::vector<std::uint64_t>& counts = manifest.splits[split].class_counts;
    std::vector<std::string> missing;
    for (std::size_t id = 0; id < counts.size(); ++id) {
      if (counts[id] == 0) missing.push_back(manifest.classes[id]);
    }
    if (missing.empty()) continue;
    warnings.push_back(fmt::format(
        "{} missing from the {} split: {}. Ids are the same in all splits",
        Counted(missing.size(), "class is", "classes are"), SplitName(split), ListNames(missing)));
  }
  return warnings;
}

Json DescribeAsJson(const Dataset& dataset) {
  const Manifest& manifest = dataset.manifest;
  Json splits = Json::object();
  for (const Split split : manifest.Splits()) {
    const SplitInfo& info = manifest.splits[split];
    splits[std::string(SplitName(split))] = {{"records", info.Records()},
                                             {"shards", info.shards.size()},
                                             {"bytes", info.Bytes()},
                                             {"class_counts", info.class_counts}};
  }
  return {{"dataset", EscapeBytes(dataset.folder)},
          {"listed", manifest.Listed()},
          {"packed", manifest.Packed()},
          {"rejected", Total(manifest.rejected)},
          {"ignored", Total(manifest.ignored)},
          {"converted", Total(manifest.converted)},
          {"rejected_by_reason", manifest.rejected},
          {"ignored_by_reason", manifest.ignored},
          {"converted_by_reason", manifest.converted},
          {"classes", NamesToJson(manifest.classes)},
          {"multi_label", manifest.multi_label},
          {"splits", splits},
          {"options", ParseJson(manifest.options, "the options")},
          {"warnings", ClassWarnings(manifest)}};
}

std::string DescribeAsText(const Dataset& dataset) {
  const Manifest& manifest = dataset.manifest;
  std::string text = fmt::format("{}\n", Printable(dataset.folder));
  text += fmt::format("  {:<11} {} of {} listed, {}x{} pixels on average\n", "packed",
                      Counted(manifest.Packed(), "image"), FormatCount(manifest.Listed()),
                      manifest.mean_width, manifest.mean_height);
  text += TallyLine("converted", manifest.converted);
  text += TallyLine("rejected", manifest.rejected, fmt::format(", named in {}", kRejectedFile));
  text += TallyLine("ignored", manifest.ignored);
  text += fmt::format("  {:<11} {}{}: {}\n", "classes", FormatCount(manifest.classes.size()),
                      manifest.multi_label ? ", multi-label" : "", ListNames(manifest.classes));
  for (const Split split : manifest.Splits()) {
    const SplitInfo& info = manifest.splits[split];
    text +=
        fmt::format("  {:<11} {} in {}, {}\n", SplitName(split), Counted(info.Records(), "record"),
                    Counted(info.shards.size(), "shard"), FormatBytes(info.Bytes()));
  }
  return text;
}

}  // namespace shardline::dataset
