#include "shardline/commands/datasets/audit_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "shardline/audit/leads.h"
#include "shardline/audit/report/drop_list.h"
#include "shardline/audit/report/page.h"
#include "shardline/audit/report/report.h"
#include "shardline/pack/plan.h"
#include "shardline/source/selection/exclusions.h"
#include "shardline/storage/objects.h"
#include "shardline/storage/paths/path.h"

namespace shardline::commands {
namespace {

// Where a file's new content waits, whole, until it has taken the file's place.
std::string StagedPath(const std::string& path) { return path + ".shardline-new"; }

// A bucket cannot rename, so a crash there may leave only the staged file.
std::string SurvivingPath(storage::Storage& storage, const std::string& path) {
  return storage.Stat(path) ? path : StagedPath(path);
}

void ReplaceFile(storage::Storage& storage, const std::string& path, std::string_view content) {
  const std::string staged = StagedPath(path);
  if (storage.Stat(path)) {
    storage.Delete(staged);
    storage::WriteObject(storage, staged, content);
    if (storage::Scheme(path).empty()) {
      namespace fs = std::filesystem;
      std::error_code error;
      fs::permissions(staged, fs::status(path, error).permissions(), error);
      fs::rename(staged, path, error);
      if (!error) return;
      throw Error(ErrorKind::kIo, "cannot replace {}: {}", Printable(path), error.message());
    }
    storage.Delete(path);
  }
  storage::WriteObject(storage, path, content);
  storage.Delete(staged);
}

source::Options SourceOptionsOf(storage::Storage& storage, const dataset::Dataset& dataset) {
  const std::optional<pack::Plan> plan = pack::ReadSavedPlan(storage, dataset.folder);
  return plan ? plan->options.source : source::Options();
}

void RequireOurPage(storage::Storage& storage, const std::string& path) {
  constexpr std::uint64_t kStartBytes = 1024;
  const std::optional<storage::ObjectInfo> file = storage.Stat(path);
  if (!file || file->size == 0) return;
  if (audit::StartsPage(storage.Read({.path = path, .length = kStartBytes}).get())) return;
  throw Error(ErrorKind::kData,
              "{} is not an audit's page, so it is left as it is. Give --html another name",
              Printable(path));
}

void RequireExclusionList(storage::Storage& storage, const dataset::Dataset& dataset,
                          const std::string& path) {
  const source::Options options = SourceOptionsOf(storage, dataset);
  if (!storage.Stat(path) || path == options.exclude) return;
  std::string why = "the dataset was packed from it";
  if (std::ranges::count(source::PlacesIn(options), path) == 0) {
    try {
      const std::uint64_t line =
          source::FirstForeignLine(source::ExclusionText(storage, path, options.encoding));
      if (line == 0) return;
      why = fmt::format("line {} is not an image's path", line);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw;
      why = "it cannot be read as text";
    }
  }
  throw Error(ErrorKind::kData,
              "{} is not a list of exclusions: {}. It is left as it is. Give --write-exclusions "
              "another name",
              Printable(path), why);
}

// The list only grows: the user may have added to it, and what a dataset lacks is not found again.
// Returns how many lines the findings call for.
std::size_t WriteExclusions(storage::Storage& storage, const audit::Findings& findings,
                            const std::string& path) {
  const std::string lines = audit::ExclusionLines(findings);
  const std::string encoding = SourceOptionsOf(storage, *findings.dataset).encoding;
  const std::string earlier =
      source::ExclusionText(storage, SurvivingPath(storage, path), encoding);
  const std::string text = source::WithAuditLines(earlier, lines);
  if (text != earlier || !storage.Stat(path)) {
    ReplaceFile(storage, path, source::EncodeExclusions(text, encoding));
  }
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

void RequireOwnFiles(storage::Storage& storage, const dataset::Dataset& dataset,
                     const AuditOutputs& wanted) {
  if (!wanted.html.empty() && wanted.html == wanted.exclusions) {
    throw Error(ErrorKind::kUsage, "--html and --write-exclusions need a file each");
  }
  if (!wanted.html.empty()) RequireOurPage(storage, wanted.html);
  if (!wanted.exclusions.empty()) RequireExclusionList(storage, dataset, wanted.exclusions);
}

Outcome ReportFindings(const Context& context, const audit::Findings& findings,
                       const AuditOutputs& wanted) {
  storage::Storage& storage = context.storage;
  RequireOwnFiles(storage, *findings.dataset, wanted);  // The audit may have taken an hour.
  Outcome outcome{context.json ? audit::FindingsAsJson(findings) : Json(),
                  audit::FindingsAsText(findings), FailureFor(findings, wanted.fail_on)};
  if (!wanted.html.empty()) {
    ReplaceFile(storage, wanted.html, audit::FindingsAsPage(storage, findings));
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

}  // namespace shardline::commands
