#include "shardline/pack/report.h"

#include "shardline/base/json/json.h"
#include "shardline/dataset/describe.h"

namespace shardline::pack {
namespace {

Json DryRunAsJson(const Plan& plan) {
  Json splits = Json::object();
  for (const auto split : dataset::kSplits) {
    if (plan.volumes[split].images == 0) continue;
    splits[std::string(dataset::SplitName(split))] = {{"records", plan.volumes[split].images},
                                                      {"shards", plan.shards[split]},
                                                      {"bytes", plan.volumes[split].bytes}};
  }
  return {{"dataset", EscapeBytes(plan.options.dataset)},
          {"listed", plan.Inputs() + dataset::Total(plan.ignored)},
          {"packed", plan.Images().images},
          {"rejected", dataset::Total(plan.rejected)},
          {"ignored", dataset::Total(plan.ignored)},
          {"rejected_by_reason", plan.rejected},
          {"ignored_by_reason", plan.ignored},
          {"classes", NamesToJson(plan.classes)},
          {"multi_label", plan.multi_label},
          {"splits", splits},
          {"options", ContentOptions(plan.options)}};
}

std::string DryRunAsText(const Plan& plan) {
  std::string text = "Dry run: no image was read and nothing was written.\n";
  const auto line = [&](std::string_view title, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<11} {}\n", title, value);
  };
  line("layout", plan.layout);
  line("pattern", Printable(plan.pattern));
  line("classes",
       fmt::format("{}{}: {}", FormatCount(plan.classes.size()),
                   plan.multi_label ? ", multi-label" : "", dataset::ListNames(plan.classes)));
  for (const auto split : dataset::kSplits) {
    if (plan.volumes[split].images == 0) continue;
    line(dataset::SplitName(split),
         fmt::format("{} ({}) into {}", Counted(plan.volumes[split].images, "image"),
                     FormatBytes(plan.volumes[split].bytes), Counted(plan.shards[split], "shard")));
  }
  line("rejected", dataset::ListTally(plan.rejected));
  line("ignored", dataset::ListTally(plan.ignored));
  return text;
}

}  // namespace

Json ReportAsJson(const Report& report) {
  Json json = report.dataset ? dataset::DescribeAsJson(*report.dataset) : DryRunAsJson(report.plan);
  json["layout"] = report.plan.layout;
  json["pattern"] = report.plan.pattern.empty() ? Json() : Json(EscapeBytes(report.plan.pattern));
  json["dry_run"] = !report.dataset;
  json["up_to_date"] = report.up_to_date;
  json["reused"] = report.reused;
  for (const std::string& warning : report.plan.warnings) json["warnings"].push_back(warning);
  return json;
}

std::string ReportAsText(const Report& report) {
  if (!report.dataset) return DryRunAsText(report.plan);
  const std::string text = dataset::DescribeAsText(*report.dataset);
  if (report.up_to_date) return "Already up to date: " + text;
  if (report.plan.options.reuse.empty()) return "Packed " + text;
  return fmt::format("Packed {}  {:<11} {} from {}\n", text, "reused",
                     Counted(report.reused, "record"), Printable(report.plan.options.reuse));
}

}  // namespace shardline::pack
