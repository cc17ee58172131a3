#include "shardline/job/commands/datasets/audit_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "shardline/audit/leads.h"
#include "shardline/audit/report/drop_list.h"
#include "shardline/audit/report/page.h"
#include "shardline/audit/report/report.h"
#include "shardline/pack/planning/plan.h"
#include "shardline/source/selection/exclusions.h"

namespace shardline::job {
namespace {

void Overwrite(storage::Storage& storage, const std::string& path, std::string_view content) {
  const auto writer = storage.Create(path);
  writer->Append(content);
  storage.Delete(path);
  writer->Publish();
}

// Returns how many lines are new.
std::size_t WriteExclusions(storage::Storage& storage, const audit::Findings& findings,
                            const std::string& path) {
  const std::string lines = audit::ExclusionLines(findings);
  // What the dataset already lacks cannot be found again, so its list must only grow.
  const std::optional<pack::Plan> plan = pack::ReadSavedPlan(storage, findings.dataset->folder);
  const std::string encoding = plan ? plan->options.source.encoding : "";
  std::string earlier;
  if (plan && plan->options.source.exclude == path)
    earlier = source::ExclusionText(storage, path, encoding);
  Overwrite(
      storage, path,
      source::EncodeExclusions(earlier.ends_with(lines) ? earlier : earlier + lines, encoding));
  return std::ranges::count(lines, '\n');
}

// Empty if none of these kinds was found.
std::string FailureFor(const audit::Findings& findings, const std::vector<std::string>& fail_on) {
  std::vector<std::string> found;
  for (const audit::Total& total : audit::Totals(findings)) {
    if (total.count == 0 || std::ranges::count(fail_on, total.key) == 0) continue;
    found.push_back(fmt::format("{}: {} {}", total.key, FormatCount(total.count), total.meaning));
  }
  return found.empty() ? "" : fmt::format("--fail-on {}", fmt::join(found, "; "));
}

}  // namespace

Outcome ReportFindings(const Context& context, const audit::Findings& findings,
                       const AuditOutputs& wanted) {
  storage::Storage& storage = context.storage;
  Outcome outcome{context.json ? audit::FindingsAsJson(findings) : Json(),
                  audit::FindingsAsText(findings), FailureFor(findings, wanted.fail_on)};
  if (!wanted.html.empty()) {
    Overwrite(storage, wanted.html, audit::FindingsAsPage(storage, findings));
    outcome.text += fmt::format("Wrote {}\n", Printable(wanted.html));
  }
  if (!wanted.exclusions.empty()) {
    const std::size_t count = WriteExclusions(storage, findings, wanted.exclusions);
    outcome.json["exclusions"] = count;
    outcome.text += fmt::format(
        "Listed {} to drop in {}. {}{}\nPack to a new folder with --exclude that file and --reuse "
        "this dataset.\n",
        Counted(count, "image"), Printable(wanted.exclusions), audit::kDropRule,
        findings.leads ? " Outliers go too, and so do the doubted images in train." : "");
  } else if (wanted.html.empty() && (findings.leads || !findings.duplicates.empty())) {
    outcome.text += "--html FILE shows them, and --write-exclusions FILE lists what to drop.\n";
  }
  return outcome;
}

Outcome FinishDeepAudit(const Context& context, const dataset::Dataset& dataset,
                        const Json& request, const Json& leads,
                        std::span<const audit::Pair> candidates) {
  const auto path = [&](const char* key) { return UnescapeBytes(request.value(key, "")); };
  const audit::Findings findings =
      audit::AuditDeeply(context.storage, dataset, audit::LeadsFromJson(leads), candidates,
                         request.value("threads", 0), context.progress);
  return ReportFindings(
      context, findings,
      {path("html"), path("exclusions"), request.value("fail_on", std::vector<std::string>())});
}

}  // namespace shardline::job
